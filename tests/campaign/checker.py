"""Confirms promises 1 to 7 from a campaign's evidence. It knows nothing of jobyard's code or its store.

The evidence is the users' directories, and the *testimony*: one file to which jobs, clients and the dealer of
faults all append, so that its order is the order in which things happened.

usage: checker.py EVIDENCE_DIRECTORY
"""

import contextlib
import itertools
import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

_COMPLETED = 4
_CHECKPOINT_EXIT = 85
_CHECKPOINTING = ("exiting", "saving", "boxed", "enduring")
_PLAIN = ("plain", "once", "sweep", "node", "lasting")
_PARENTS = {"A": "", "B": "A", "C": "A", "D": "BC"}
_LOGGED_EVENT = re.compile(r"^(\d{3}) \((\d+)\.(\d+)\.\d+\) .*\n(?:(?!\d{3} \().*\n)*?\.\.\.\n", re.MULTILINE)


def read_testimony(directory):
    records = []
    for line in (directory / "testimony").read_bytes().split(b"\n"):
        with contextlib.suppress(ValueError):  # its writer was killed in the middle of it
            records.append(json.loads(line))
    return records


def _grouped(records, key):
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


class Evidence:
    def __init__(self, directory, records):
        self.directory = directory
        self.records = [{**record, "at": at} for at, record in enumerate(records)]
        self.all = _grouped(self.records, lambda record: record["is"])
        self.users = {record["user"]: record for record in self.all["user"]}
        self.listed = {record["job"]: record for record in self.all["listed"]}
        self.starts = _grouped(self.all["start"], lambda record: record["job"])
        self.ends = {(record["job"], record["pid"]): record for record in self.all["end"]}
        self.streams = _grouped(self.all["event"], lambda record: (record["user"], record["role"]))
        final = [record["event"] for record in self.all["event"] if record["role"] == "auditor"]
        self.events = _grouped(final, lambda event: event["job"])
        self.holds = _grouped(self.all["held"], lambda record: record["job"])
        self.vacates = _grouped(self.all["vacating"], lambda record: record["job"])
        self.signalled_at = {}
        for fault in reversed(self.all["fault"]):
            self.signalled_at.update(dict.fromkeys(fault["pids"], fault["at"]))

    def end_of(self, start):
        return self.ends.get((start["job"], start["pid"]))

    def owner_of(self, start):
        return next(user for user in self.users if start["token"].startswith(user))

    def reruns(self):
        """Pairs of a job's successive starts, except where it asked to be started again."""
        for starts in self.starts.values():
            for earlier, later in itertools.pairwise(starts):
                if (self.end_of(earlier) or {}).get("code") != _CHECKPOINT_EXIT:
                    yield earlier, later

    def text(self, user, name):
        path = self.directory / user / name
        return path.read_text(errors="replace") if path.exists() else ""


def acknowledged_means_stored(evidence):
    asked = {record["token"]: record for record in evidence.all["asking"]}
    own = [record for record in evidence.listed.values() if not record["ad"].get("DAGNodeName")]
    stored = _grouped(own, lambda record: record["ad"]["JobBatchName"])
    for cluster, times in Counter(record["cluster"] for record in evidence.all["acknowledged"]).items():
        if times > 1:
            yield f"the id {cluster} was given out {times} times"
    for told in evidence.all["acknowledged"]:
        if f"{told['cluster']}.0" not in (record["job"] for record in stored[told["token"]]):
            yield f"{told['token']} was acknowledged as {told['cluster']}, and is gone"
    for token, records in stored.items():
        if records and len(records) != asked.get(token, {}).get("count"):
            yield f"{token} is stored in part, twice or unasked: {[record['job'] for record in records]}"
    for job, starts in evidence.starts.items():
        if job not in evidence.listed or len({start["token"] for start in starts}) > 1:
            yield f"{job} ran, and is gone or has become another job"
    nodes = _grouped(evidence.all["start"], lambda start: start["token"])
    for token in (token for token in asked if asked[token]["kind"] == "workflow" and stored[token]):
        for node, parents in _PARENTS.items():
            starts = nodes[f"{token}-{node}"]
            if len(jobs := {start["job"] for start in starts}) != 1:
                yield f"node {node} of {token} ran as the jobs {sorted(jobs)}"
                continue
            for parent in (nodes[f"{token}-{parent}"] for parent in parents):
                if not (parent and (end := evidence.end_of(parent[-1])) and end["at"] < starts[0]["at"]):
                    yield f"node {node} of {token} started before its parents had ended"


def jobs_outlive_the_manager(evidence):
    """A job runs again only if its keeper or runner was struck, or its owner or a full disk stopped it."""
    unspent = {job: [record["at"] for record in records] for job, records in evidence.vacates.items()}
    for earlier, later in evidence.reruns():
        job, end = earlier["job"], evidence.end_of(earlier)
        if end and end["at"] > later["at"]:
            yield f"two attempts of {job} ran at once"
        is_struck = any(
            evidence.signalled_at.get(pid, later["at"]) < later["at"] for pid in earlier["ancestors"]
        )
        if earlier["kind"] not in _PLAIN and len(earlier["ancestors"]) == 1:  # its runner was gone already
            faults = [fault["kind"] for fault in evidence.all["fault"] if fault["at"] < earlier["at"]]
            is_struck |= "runner" in faults[-3:]
        was_held = any(earlier["at"] < hold["at"] < later["at"] for hold in evidence.holds[job])
        if is_struck or was_held or not earlier["ancestors"]:
            continue
        if unspent.get(job) and unspent[job][0] < later["at"]:
            del unspent[job][0]
        else:
            yield f"{job} ran again at record {later['at']}, though nothing had befallen its keeper"
    for hold in evidence.all["held"]:
        if hold["code"] != 4000 and "No space left" not in hold["reason"]:
            yield f"{hold['job']} was held for no fault that was dealt: {hold['reason']}"


def no_guessed_outcome(evidence):
    workflows = {record["token"] for record in evidence.all["asking"] if record["kind"] == "workflow"}
    for job, record in evidence.listed.items():
        ad, starts = record["ad"], evidence.starts.get(job)
        told = [
            event["attrs"].get("ReturnValue")
            for event in evidence.events[job]
            if event["type"] == "terminate"
        ]
        if ad["JobBatchName"] in workflows and not ad.get("DAGNodeName"):
            code = 0
        else:
            code = starts and (evidence.end_of(starts[-1]) or {}).get("code")
        if code is None or (ad["JobStatus"], ad.get("ExitCode"), told) != (_COMPLETED, code, [code]):
            yield f"{job} exited with {code}, but is listed as {ad}, and its events say {told}"
        elif starts and starts[-1]["kind"] == "sandbox":
            result = evidence.text(record["user"], f"{starts[-1]['token']}.{ad['ProcId']}.result")
            if result != _line(starts[-1]["token"], starts[-1]["pid"]):
                yield f"{job} counts as done, without the output of its last attempt"
    for job, pairs in _grouped(evidence.reruns(), lambda pair: pair[0]["job"]).items():
        if sum(event["type"] == "evict" for event in evidence.events[job]) < len(pairs):
            yield f"an attempt of {job} came to nothing, and no event says so"
        excuses = len(evidence.holds[job]) + len(evidence.vacates[job])
        if pairs[0][0]["kind"] == "once" and len(pairs) > excuses:
            yield f"{job} was not to be rerun, and was"


def no_silent_gap_in_events(evidence):
    for job in evidence.listed:
        kinds = Counter(event["type"] for event in evidence.events[job])
        if (
            kinds["submit"] != 1
            or kinds["terminate"] != 1
            or (job in evidence.starts and not kinds["execute"])
        ):
            yield f"the events of {job} are not whole: {dict(kinds)}"
    for user in evidence.users:
        whole, read = (
            [each["event"] for each in evidence.streams[user, role]] for role in ("auditor", "reader")
        )
        if read != whole:
            yield f"{user}'s reader got {len(read)} events, which are not the {len(whole)} that there are"
        yield from _check_consumer(evidence, user, whole)
        yield from _check_user_log(evidence, user, whole)


def _check_consumer(evidence, user, whole):
    """It may go back when it starts again, but never forward."""
    places = {event["cursor"]: place for place, event in enumerate(whole)}
    last, may_go_back = -1, False
    for record in evidence.records:
        if (record.get("user"), record.get("role")) != (user, "consumer"):
            continue
        may_go_back |= record["is"] == "subscribing"
        if record["is"] == "event":
            place = places.get(record["event"]["cursor"], len(whole))
            is_in_order = place == last + 1 or (may_go_back and place <= last)
            if not is_in_order or whole[place : place + 1] != [record["event"]]:
                yield f"{user}'s consumer went from event {last} to {place}"
            last, may_go_back = place, False
    if last != len(whole) - 1:
        yield f"{user}'s consumer stopped at event {last} of {len(whole)}"


def _check_user_log(evidence, user, whole):
    text = evidence.text(user, "user.log")
    logged = [
        (f"{int(cluster)}.{int(proc)}", int(number)) for number, cluster, proc in _LOGGED_EVENT.findall(text)
    ]
    due = [
        (event["job"], event["attrs"]["EventTypeNumber"])
        for event in whole
        if event["job"] in evidence.starts
    ]
    if logged != due or _LOGGED_EVENT.sub("", text):
        pairs = enumerate(itertools.zip_longest(logged, due))
        first = next((pair for pair in pairs if len(set(pair[1])) > 1), "")
        yield f"{user}'s log is torn or differs: {first}"


def _line(token, number):
    return f"{token:23} {number:07}\n"


def resumed_output_is_exact(evidence):
    for job, starts in evidence.starts.items():
        last = starts[-1]
        if last["kind"] in _CHECKPOINTING and (end := evidence.end_of(last)):
            expected = "".join(_line(last["token"], row) for row in range(1, end["rows"] + 1))
            for name in (f"{last['token']}.0.out", f"{last['token']}.0.rows"):
                if evidence.text(evidence.owner_of(last), name) != expected:
                    yield f"{name} of {job} differs from an uninterrupted run's"


def pays_only_for_what_it_uses(evidence):
    for start in (start for start in evidence.all["start"] if start["kind"] in _PLAIN):
        job = start["job"]
        if start["directory"] != evidence.users[evidence.owner_of(start)]["directory"]:
            yield f"{job} is plain, and ran in {start['directory']}"
        if len(start["ancestors"]) > 1:
            yield f"{job} is plain, and has a process between it and its keeper"
        spooled = [name for name in start["spool"] if not name.isdigit()]  # each user has a directory
        if own := [
            name for name in spooled if name == f"attempt-{start['attempt']}" or job in name.split("-")
        ]:
            yield f"{job} is plain, and has {own} in the spool"
        if start["token"].endswith("-last") and spooled:
            yield f"when all else had finished, the spool still had {spooled}"


def users_cannot_touch_each_other(evidence):
    for start in evidence.all["start"]:
        if start["uid"] != evidence.users[evidence.owner_of(start)]["uid"] or start["reachable"]:
            yield f"{start['job']} ran as uid {start['uid']}, and could reach {start['reachable']}"
    for record in evidence.all["pried"]:
        if record["gained"]:
            yield f"{record['user']} got somewhere with `{record['verb']} {record['job']}`"
    for record in evidence.all["event"]:
        if evidence.listed.get(record["event"]["job"], record)["user"] != record["user"]:
            yield f"{record['user']} was sent an event of {record['event']['job']}"
    for user, other in itertools.permutations(evidence.users, 2):
        told = json.dumps([record for record in evidence.records if record.get("user") == user])
        if re.search(
            rf"secret-of-{other}|/work/{other}|(?<!-){other}(-|\d+x)", told + evidence.text(user, "user.log")
        ):
            yield f"{user} learnt {other}'s arguments, environment, paths or batch names"


PROMISES = {
    1: acknowledged_means_stored,
    2: jobs_outlive_the_manager,
    3: no_guessed_outcome,
    4: no_silent_gap_in_events,
    5: resumed_output_is_exact,
    6: pays_only_for_what_it_uses,
    7: users_cannot_touch_each_other,
}


def breaches(evidence):
    """By promise, what contradicts it."""
    return {number: found for number, check in PROMISES.items() if (found := list(check(evidence)))}


def figures(evidence):
    """How much there was to check."""
    acknowledged = {record["token"] for record in evidence.all["acknowledged"]}
    stored = {record["ad"]["JobBatchName"] for record in evidence.listed.values()}
    reruns = list(evidence.reruns())
    return {
        "faults": len(evidence.all["fault"]),
        "submissions acknowledged": len(acknowledged),
        "submissions stored but cut off": len(
            {each["token"] for each in evidence.all["asking"]} & stored - acknowledged
        ),
        "jobs": len(evidence.listed),
        "attempts cut short": len(reruns),
        "resumes from a checkpoint": sum(later["from"] > 0 for _, later in reruns),
        "holds": len(evidence.all["held"]),
        "events": sum(map(len, evidence.events.values())),
        "tries at another user's job": len(evidence.all["pried"]),
    }


if __name__ == "__main__":
    evidence = Evidence(Path(sys.argv[1]), read_testimony(Path(sys.argv[1])))
    print(json.dumps({"figures": figures(evidence), "breaches": breaches(evidence)}, indent=1))
    sys.exit(bool(breaches(evidence)))
