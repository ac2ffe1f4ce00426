"""For each promise, code that makes the product break it, and what the checker must then say."""

from typing import NamedTuple


class Sabotage(NamedTuple):
    module: str
    code: str
    """It goes at the module's end."""
    complaint: str


_FORGETS_AT_A_RESTART = """
_open_for_writing = open_for_writing
def open_for_writing(path):
    connection = _open_for_writing(path)
    plain = "SELECT cluster FROM tallies WHERE batch LIKE '%-plain%'"
    connection.execute(f"DELETE FROM jobs WHERE finished AND key >> 32 IN ({plain})")
    return connection
"""
_STOPS_JOBS_AT_A_RESTART = """
_greet = greet
def greet(*arguments):
    view = _greet(*arguments)
    view.orders += [["stop", attempt] for attempt in view.attempts]
    return view
"""
_TAKES_SILENCE_FOR_SUCCESS = """
_ended = ended
def ended(job, ending, machine):
    guess = Ending(Cause.EXITED, ending.time, 0)
    return _ended(job, guess if ending.cause is Cause.LOST else ending, machine)
"""
_RESUMES_TOO_LATE = """
_position_of = position_of
def position_of(store, text):
    return _position_of(store, text) + (2 if _CURSOR.fullmatch(text) else 0)
"""
_LOSES_THE_STATE = """
def restore(self, original=Restoring.restore):
    original(self)
    for entry in self._manifest.entries:
        if entry.kind == STATE:
            os.unlink(self._scope.path(entry.name))
Restoring.restore = restore
"""
_GIVES_EVERY_JOB_A_RUNNER = """
def is_declared(job):
    return True
"""
_SENDS_EVERYONES_EVENTS = """
for _name in ("passes", "rough_sql"):
    setattr(Sieve, _name, lambda self, *row, f=getattr(Sieve, _name): f(self._replace(uid=None), *row))
"""

SABOTAGES = {
    1: Sabotage("store/database.py", _FORGETS_AT_A_RESTART, "was acknowledged as"),
    2: Sabotage("engines/local/reports.py", _STOPS_JOBS_AT_A_RESTART, "nothing had befallen its keeper"),
    3: Sabotage("model/lifecycle.py", _TAKES_SILENCE_FOR_SUCCESS, "exited with None, but is listed"),
    4: Sabotage("manager/cursors.py", _RESUMES_TOO_LATE, "reader got"),
    5: Sabotage("runner/checkpoint/restoring.py", _LOSES_THE_STATE, "differs from an uninterrupted run's"),
    6: Sabotage("engines/local/sandbox.py", _GIVES_EVERY_JOB_A_RUNNER, "a process between it and its keeper"),
    7: Sabotage("store/events.py", _SENDS_EVERYONES_EVENTS, "was sent an event of"),
}
