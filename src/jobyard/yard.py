"""A yard's directory: where it is, what is in it, and which host it belongs to."""

from __future__ import annotations

import json
import os

from .errors import UnavailableError, newer_format

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SHARED_HOME = "/var/lib/jobyard"

_SOCKET_PATH_BYTES = 100  # the kernel's limit is 104 to 108
_OWNER_FORMAT = 1
_OWNER_BYTES = 1024


def default_home() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.expanduser(os.environ.get("JOBYARD_HOME") or os.path.join(state, "jobyard"))


def at_socket(path: str, use: Callable[[str], object]) -> None:
    """Calls `use`, a bind or a connect, with an address for the path, however long that is."""
    if len(os.fsencode(path)) <= _SOCKET_PATH_BYTES:
        use(path)
        return
    directory, name = os.path.split(path)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        use(f"/proc/self/fd/{descriptor}/{name}")
    finally:
        os.close(descriptor)


def of_user(directory: str, uid: int | None) -> str:
    """In a shared yard, each user has a directory of their own in `output`, `spool` and `keeper`."""
    return directory if uid is None else f"{directory}/{uid}"


class Yard:
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = os.path.abspath(home or default_home())
        self.shared_marker = f"{self.home}/shared.json"
        self.config = f"{self.home}/config.toml"
        self.socket = f"{self.home}/manager.sock"
        self.start_lock = f"{self.home}/start.lock"
        self.launcher_lock = f"{self.home}/launcher.lock"
        self.output = f"{self.home}/output"
        self.spool = f"{self.home}/spool"
        self.keeper = f"{self.home}/keeper"
        self.look_again()

    def look_again(self) -> None:
        """Root may have made it a shared yard meanwhile."""
        self.is_shared = os.path.exists(self.shared_marker)
        # In a shared yard, the one directory in which the manager's account can write.
        self.state = f"{self.home}/manager" if self.is_shared else self.home
        self.store = f"{self.state}/store.db"
        self.lock = f"{self.state}/manager.lock"
        self.log = f"{self.state}/manager.log"
        self.owner = f"{self.state}/owner.json"
        self.last_cluster = f"{self.state}/last-cluster"
        self.reserve = f"{self.state}/reserve"

    def users(self) -> list[int | None]:
        """Those who have had a keeper."""
        if not self.is_shared:
            return [None]
        names = os.listdir(self.keeper) if os.path.isdir(self.keeper) else []
        return [int(name) for name in names if name.isdigit()]

    def make_private(self) -> None:
        """Makes the directory if need be. It holds jobs' environments, so only its owner may enter."""
        advice = "set JOBYARD_HOME to a directory of your own that is for jobyard alone"
        try:
            os.fsencode(self.home).decode()
        except UnicodeDecodeError:
            raise UnavailableError(f"the yard's path {self.home} is not UTF-8\n  {advice}") from None
        try:
            os.makedirs(self.home, 0o700, exist_ok=True)
            status = os.stat(self.home)
            if status.st_uid != os.geteuid():
                raise UnavailableError(f"the yard {self.home} belongs to another user\n  {advice}")
            if status.st_mode & 0o077:
                others = set(os.listdir(self.home)) - {"config.toml", "lost+found"}
                if others and not os.path.exists(self.start_lock):
                    cause = "is open to other users and has other files in it, so jobyard will not close it"
                    raise UnavailableError(f"the directory {self.home} {cause}\n  {advice}")
                os.chmod(self.home, 0o700)
        except OSError as error:
            cause = "it is not a directory" if isinstance(error, FileExistsError) else str(error.strerror)
            raise UnavailableError(f"cannot use {self.home} as the yard: {cause}\n  {advice}") from None

    def reachable_socket(self, descriptor: int) -> str:
        """A path to the socket that other programs can use, given an open descriptor of the directory."""
        if len(os.fsencode(self.socket)) <= _SOCKET_PATH_BYTES:
            return self.socket
        return f"/proc/{os.getpid()}/fd/{descriptor}/{os.path.basename(self.socket)}"

    def read_owner(self) -> dict[str, Any]:
        """What the last manager recorded: its host, whether it was stopped, and whether jobs ran on."""
        try:
            with open(self.owner, "rb") as file:
                record = json.load(file)
        except (OSError, ValueError):
            return {}
        return record if isinstance(record, dict) else {}

    def refuse_newer_owner(self) -> None:
        if type(found := self.read_owner().get("format")) is int and found > _OWNER_FORMAT:
            raise newer_format(self.owner, found, _OWNER_FORMAT)

    def write_owner(self, **changes: object) -> None:
        self.refuse_newer_owner()
        record = {**self.read_owner(), **changes, "format": _OWNER_FORMAT}
        overwrite(self.owner, json.dumps(record).ljust(max(_OWNER_BYTES, size_of(self.owner))).encode())

    def other_host(self) -> str | None:
        """The host whose manager or jobs may be using the yard, if that is not this one."""
        owner = self.read_owner()
        if not owner.get("in_use") or owner.get("host") == os.uname().nodename:
            return None
        from .runner.system import host_id

        # A laptop can change its name without restarting.
        return None if owner.get("host_id") == (host_id() or "unknown") else str(owner.get("host"))

    def check_host(self) -> None:
        self.refuse_newer_owner()
        if host := self.other_host():
            raise UnavailableError(
                f"the yard {self.home} is in use on the host {host}\n"
                f"  log in to {host}, or set JOBYARD_HOME to a yard for this host;\n"
                f"  if {host} is gone for good, run `jobyard daemon start --take-over`"
            )


def size_of(path: str) -> int:
    """0 if there is no such file."""
    try:
        return os.path.getsize(path)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def overwrite(path: str, content: bytes) -> None:
    """Writes a small file in place, which works on a full disk. The content must never get shorter."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        os.write(descriptor, content)
    finally:
        os.close(descriptor)
