"""What HTCondor's reader knows of each type of event. Reading and writing share it."""

from typing import Any

from jobyard.model.events import TYPE_NUMBERS, usage_text

Attrs = dict[str, Any]

LONGEST_TEXT, LONGEST_FIRST_LINE = 8000, 900
"""Bytes that are written of one text. HTCondor reads some into buffers of fixed size."""
DEEPEST = 32
"""Levels of ads and lists in an event, itself included."""

NO_USAGE = usage_text(0, 0)
SLOT_EVENTS = range(100, 112)
"""These are about a machine's slot, whose number stands where a job's id would."""
HEAD_ATTRIBUTES = (
    "EventTypeNumber",
    "MyType",
    "EventTime",
    "Cluster",
    "Proc",
    "Subproc",
    "SlotId",
    "DSlotId",
)

USAGES = {
    "RunRemoteUsage": "Run Remote Usage",
    "RunLocalUsage": "Run Local Usage",
    "TotalRemoteUsage": "Total Remote Usage",
    "TotalLocalUsage": "Total Local Usage",
}
BYTE_COUNTS = {
    "SentBytes": "Run Bytes Sent",
    "ReceivedBytes": "Run Bytes Received",
    "TotalSentBytes": "Total Bytes Sent",
    "TotalReceivedBytes": "Total Bytes Received",
}
TRANSFER_STEPS = {
    1: "Entered queue to transfer input files",
    2: "Started transferring input files",
    3: "Finished transferring input files",
    4: "Entered queue to transfer output files",
    5: "Started transferring output files",
    6: "Finished transferring output files",
}
COMPLETIONS = {0: "Incomplete", 1: "Complete", 2: "Paused"}

_CHECKSUM = "Checksum Value: {Checksum}\n\tChecksum Type: {ChecksumType}"
TEMPLATES = {
    "generic": "{Info}",
    "suspend": "Job was suspended.\n\tNumber of processes actually suspended: {NumberOfPIDs}",
    "continue": "Job was unsuspended.",
    "disconnect": "Job disconnected, attempting to reconnect\n    {DisconnectReason}\n"
    "    Trying to reconnect to {StartdName} {StartdAddr}",
    "reconnect": "Job reconnected to {StartdName}\n    startd address: {StartdAddr}\n"
    "    starter address: {StarterAddr}",
    "reconnect_failed": "Job reconnection failed\n    {Reason}\n"
    "    Can not reconnect to {StartdName}, rescheduling job",
    "grid_up": "Grid Resource Back Up\n    GridResource: {GridResource}",
    "grid_down": "Detected Down Grid Resource\n    GridResource: {GridResource}",
    "grid_submit": "Job submitted to grid resource\n    GridResource: {GridResource}\n"
    "    GridJobId: {GridJobId}",
    "status_unknown": "The job's remote status is unknown",
    "status_known": "The job's remote status is known again",
    "pre_skip": "PRE script return value is PRE_SKIP value\n    {SkipEventLogNotes}",
    "reserve_space": "Bytes reserved: {ReservedSpace}\n\tReservation Expiration: {ExpirationTime}\n"
    "\tReservation UUID: {UUID}\n\tTag: {Tag}",
    "release_space": "Reservation UUID: {UUID}",
    "file_complete": "Bytes: {Size}\n\t" + _CHECKSUM + "\n\tUUID: {UUID}",
    "file_used": _CHECKSUM + "\n\tTag: {Tag}",
    "file_removed": "Bytes: {Size}\n\t" + _CHECKSUM + "\n\tTag: {Tag}",
    "common_files": "Common files event: {Type}",
}
"""The text of the types whose lines are always the same."""

WHOLE_NUMBERS = {"NumberOfPIDs", "ReservedSpace", "ExpirationTime", "Size"}
"""The fields of TEMPLATES that are not text."""

_RUN = {"RunRemoteUsage": NO_USAGE, "RunLocalUsage": NO_USAGE, "SentBytes": 0.0}
_ENDED = {"TerminatedNormally": False, **dict.fromkeys(USAGES, NO_USAGE), **dict.fromkeys(BYTE_COUNTS, 0.0)}
_NOT_REQUEUED = {"Checkpointed": False, "TerminatedAndRequeued": False, "TerminatedNormally": False}

# HTCondor's name for the type, less "Event", and what its reader gives even if the log lacks it.
_KINDS: dict[str, tuple[str, Attrs]] = {
    "submit": ("Submit", {}),
    "execute": ("Execute", {}),
    "executable_error": ("ExecutableError", {}),
    "checkpoint": ("Checkpointed", _RUN),
    "evict": ("JobEvicted", {**_NOT_REQUEUED, **_RUN, "ReceivedBytes": 0.0}),
    "terminate": ("JobTerminated", _ENDED),
    "image_size": ("JobImageSize", {"ResidentSetSize": 0}),
    "shadow_exception": ("ShadowException", {"Message": "", "SentBytes": 0.0, "ReceivedBytes": 0.0}),
    "generic": ("Generic", {}),
    "abort": ("JobAborted", {}),
    "suspend": ("JobSuspended", {"NumberOfPIDs": 1}),
    "continue": ("JobUnsuspended", {}),
    "hold": ("JobHeld", {"HoldReasonCode": 0, "HoldReasonSubCode": 0}),
    "release": ("JobRelease", {}),
    "node_execute": ("NodeExecute", {}),
    "node_terminate": ("NodeTerminated", {**_ENDED, "ReturnValue": -1, "TerminatedBySignal": -1}),
    "post_script": ("PostScriptTerminated", {"TerminatedNormally": False}),
    "remote_error": ("RemoteError", {}),
    "disconnect": ("JobDisconnected", {"EventDescription": "Job disconnected, attempting to reconnect"}),
    "reconnect": ("JobReconnected", {"EventDescription": "Job reconnected"}),
    "reconnect_failed": (
        "JobReconnectFailed",
        {"EventDescription": "Job reconnect impossible: rescheduling job"},
    ),
    "grid_up": ("GridResourceUp", {}),
    "grid_down": ("GridResourceDown", {}),
    "grid_submit": ("GridSubmit", {}),
    "job_ad": ("JobAdInformation", {}),
    "edit": ("AttributeUpdate", {}),
    "cluster_submit": ("ClusterSubmit", {}),
    "cluster_remove": ("ClusterRemove", {"NextProcId": 0, "NextRow": 0, "Completion": 0}),
    "factory_pause": ("FactoryPaused", {"PauseCode": 0, "HoldCode": 0}),
    "factory_resume": ("FactoryResumed", {}),
    "transfer": ("FileTransfer", {}),
    "reserve_space": ("ReserveSpace", {}),
    "release_space": ("ReleaseSpace", {}),
    "file_complete": ("FileComplete", {}),
    "file_used": ("FileUsed", {}),
    "file_removed": ("FileRemoved", {}),
    "dataflow_skip": ("DataflowJobSkipped", {}),
    "common_files": ("CommonFiles", {}),
    "ep_startup": ("EPStartup", {}),
    "ep_ready": ("EPReady", {}),
    "ep_reconfig": ("EPReconfig", {}),
    "ep_shutdown": ("EPShutdown", {}),
    "ep_request_claim": ("RequestClaim", {}),
    "ep_release_claim": ("ReleaseClaim", {}),
    "ep_activate_claim": ("ActivateClaim", {}),
    "ep_deactivate_claim": ("DeactivateClaim", {}),
    "ep_vacate_claim": ("VacateClaim", {}),
    "ep_drain": ("Drain", {}),
    "ep_resource_break": ("ResourceBreak", {}),
    "ep_resource_mend": ("ResourceMend", {}),
}
_BASES = {
    TYPE_NUMBERS[name]: {"EventTypeNumber": TYPE_NUMBERS[name], "MyType": stem + "Event", **defaults}
    for name, (stem, defaults) in _KINDS.items()
}


def my_type(number: int) -> str | None:
    return _BASES.get(number, {}).get("MyType")


def base_attrs(number: int, cluster: int, proc: int, subproc: int, local_time: str) -> Attrs:
    """What every event of this type has."""
    base = _BASES.get(number)
    attrs = base.copy() if base else {"EventTypeNumber": number, "MyType": "FutureEvent"}
    attrs["EventTime"] = local_time
    if number in SLOT_EVENTS:
        attrs.update((name, part) for name, part in (("SlotId", cluster), ("DSlotId", proc)) if part > 0)
        return attrs
    if cluster >= 0:
        attrs["Cluster"] = cluster
    if proc >= 0:
        attrs["Proc"] = proc
    if subproc >= 0:
        attrs["Subproc"] = subproc
    return attrs


def cut(text: str, most_bytes: int) -> str:
    """HTCondor's reader cuts long text in mid-character, and then fails on it."""
    return text if 4 * len(text) <= most_bytes else text.encode()[:most_bytes].decode("utf-8", "ignore")


def is_name(name: str) -> bool:
    """Whether an attribute's name can be written as it is in every form."""
    return name.isidentifier() and name.isascii() and len(name) < 200
