"""Reads the keeper's report of an attempt's end."""

from jobyard.model.job import HoldCode
from jobyard.model.lifecycle import Cause, Ending
from jobyard.model.policy import Hold
from jobyard.runner import protocol
from jobyard.runner.protocol import Report

_CAUSES = {
    protocol.EXITED: Cause.EXITED,
    protocol.STOPPED: Cause.STOPPED,
    protocol.OVER_MEMORY: Cause.OVER_MEMORY,
    protocol.OVER_TIME: Cause.OVER_TIME,
    protocol.LOST: Cause.LOST,
    protocol.FAULT: Cause.FAULT,
    protocol.UNSTARTABLE: Cause.FAULT,
}
_HOLD_CODES = {
    "program": HoldCode.CANNOT_START,
    "output": HoldCode.CANNOT_OPEN_OUTPUT,
    "input": HoldCode.CANNOT_OPEN_INPUT,
    "directory": HoldCode.BAD_DIRECTORY,
    "transfer-input": HoldCode.TRANSFER_INPUT,
    "transfer-output": HoldCode.TRANSFER_OUTPUT,
    "container": HoldCode.CONTAINER,
    "log": HoldCode.CANNOT_WRITE_LOG,
}


def ending_of(report: Report) -> Ending:
    problem = report.get("problem")
    return Ending(
        _CAUSES[report["cause"]],
        report["time"],
        report.get("code"),
        report.get("signal"),
        report.get("peak_kb", 0),
        report.get("user_cpu", 0.0),
        report.get("system_cpu", 0.0),
        problem
        and Hold(
            problem["message"], _HOLD_CODES.get(problem["step"], HoldCode.CANNOT_START), problem["errno"]
        ),
        report.get("note"),
        report.get("kept", False),
    )
