"""How a job's events are told: the format of its log, and mail."""

from jobyard.submit.batch import Batch
from jobyard.submit.columns import compact, each, listed, sample
from jobyard.submit.values import one_of

_LOG_FORMATS = {"text": False, "xml": True, "json": 2}  # the values of UserLogUseXML


def set_log_format(batch: Batch) -> None:
    if not batch.has("log_format"):
        return
    # To HTCondor the name is free, so a file may have a macro of its own that bears it.
    is_macro = any("(log_format" in line.text.lower() for line in batch.queue.definitions.values())
    if is_macro and not (batch.has("log") and {*listed(batch.text("log_format"))} <= {*_LOG_FORMATS, None}):
        return
    formats, xml = batch.value("log_format", one_of(_LOG_FORMATS)), batch.value("log_xml")
    if any(None not in (ours, theirs) and (ours is True) != theirs for ours, theirs in sample(formats, xml)):
        batch.warn("log_xml", f"log_format overrides {batch.written('log_xml')}", "remove one of the two")
    if not batch.has("log"):
        batch.warn("log_format", "log_format has no effect without log", "add a line such as `log = job.log`")
    chosen = each(lambda ours, theirs: theirs if ours is None else ours, formats, xml)
    batch.attributes["UserLogUseXML"] = compact(chosen)


def review_mail(batch: Batch) -> None:
    if not any(listed(batch.attributes["JobNotification"])):
        if batch.has("notify_user") and not batch.has("notification"):
            cause = f"{batch.written('notify_user')} gets no mail, as notification is never unless set"
            batch.warn("notify_user", cause, "add `notification = complete` or `notification = error`")
        return
    from jobyard.config.sendmail import NO_SENDMAIL, find_sendmail
    from jobyard.model.notification import split_addresses

    if not find_sendmail(batch.context.site.environ):
        advice = "`jobyard wait` tells when jobs end, and a sink in config.toml can pass it on"
        batch.warn("notification", f"no mail is sent: {NO_SENDMAIL}", advice)
    try:
        for (addresses,) in sample(batch.attributes.get("NotifyUser")):
            if addresses:
                split_addresses(str(addresses))
    except ValueError as error:
        advice = "write notify_user like ada@example.org, with commas between several"
        batch.warn("notify_user", f"no mail is sent: {error}", advice)
