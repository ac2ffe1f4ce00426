"""A client of Chirp, by which HTCondor lets a running job use files of its access point."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import socket
from collections.abc import Iterator

CHUNK = 1 << 19

_SECONDS = 600.0
_LONGEST_LINE = 4096
_ERRORS = {
    -1: errno.EACCES,
    -2: errno.EACCES,
    -3: errno.ENOENT,
    -4: errno.EEXIST,
    -5: errno.EFBIG,
    -6: errno.ENOSPC,
    -7: errno.ENOMEM,
    -8: errno.EINVAL,
    -9: errno.EMFILE,
}


class Chirp:
    """For one thread. Every failure is an OSError, after which it can be used again."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None

    def _connect(self) -> socket.socket:
        scratch = os.environ.get("_CONDOR_SCRATCH_DIR", ".")
        try:
            with open(os.environ.get("_CONDOR_CHIRP_CONFIG") or f"{scratch}/.chirp.config") as file:
                host, port, cookie = file.read().split()[:3]
        except (OSError, ValueError):
            raise OSError(errno.ENOTSUP, "this machine offers jobs no remote I/O") from None
        self._socket = socket.create_connection((host, int(port)), _SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")
        self.call("cookie", cookie)
        return self._socket

    def call(self, verb: str, *words: str | int, data: bytes = b"") -> int:
        return self._exchange(verb, words, data)[0]

    def _exchange(self, verb: str, words: tuple[str | int, ...], data: bytes = b"") -> tuple[int, bytes]:
        escaped = (re.sub(rb"([\s\\])", rb"\\\1", os.fsencode(str(word))) for word in words)
        line = b" ".join([verb.encode(), *escaped])
        path = next((word for word in words if str(word).startswith("/")), None)
        if b"\n" in line or len(line) > _LONGEST_LINE:
            raise OSError(errno.EINVAL, "HTCondor's remote I/O cannot take this name", path)
        try:
            (self._socket or self._connect()).sendall(line + b"\n" + data)
            result, more = self._answer(verb)
        except BaseException:  # an answer that is half read would be taken for the next
            if self._socket:
                self._reader.close()
                self._socket.close()
                self._socket = None
            raise
        if result < 0:
            number = _ERRORS.get(result, errno.EIO)
            raise OSError(number, os.strerror(number), path)
        return result, more

    def _answer(self, verb: str) -> tuple[int, bytes]:
        line, more = self._reader.readline(), b""
        if re.fullmatch(rb"-?[0-9]+\s*\n", line):
            result = int(line)
            if verb == "open" and result >= 0:
                self._reader.readline()  # the file's status
            if verb != "pread" or result <= 0 or len(more := self._reader.read(result)) == result:
                return result, more
        raise OSError(errno.ECONNRESET, "the access point cannot be reached")

    @contextlib.contextmanager
    def opened(self, path: str, flags: str, mode: int = 0o600) -> Iterator[int]:
        """`flags` has some of r, w, c (create) and t (truncate)."""
        # An `open` while the access point is out of reach makes HTCondor end the job. This merely fails.
        self.call("access", os.path.dirname(path) if "c" in flags else path, os.F_OK)
        descriptor, connection = self.call("open", path, flags, mode), self._socket
        try:
            yield descriptor
        finally:
            if self._socket is connection:
                self.call("close", descriptor)

    def chunks(self, path: str, size: float = float("inf")) -> Iterator[bytes]:
        with self.opened(path, "r") as descriptor:
            offset = 0
            while offset < size:
                data = self._exchange("pread", (descriptor, int(min(CHUNK, size - offset)), offset))[1]
                if not data:
                    return
                offset += len(data)
                yield data

    def fetch(self, remote: str, local: str, size: float = float("inf")) -> None:
        """Makes no file if there is none to fetch."""
        chunks = self.chunks(remote, size)
        first = next(chunks, b"")
        with open(local, "wb") as file:
            file.write(first)
            file.writelines(chunks)

    def write(self, descriptor: int, data: bytes, offset: int) -> None:
        while data:
            if not (written := self.call("pwrite", descriptor, len(data[:CHUNK]), offset, data=data[:CHUNK])):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            data, offset = data[written:], offset + written

    def copy(self, source: int, descriptor: int, start: int, end: int) -> int:
        """Returns where it got to, which is earlier if the source has shrunk."""
        while start < end and (data := os.pread(source, min(CHUNK, end - start), start)):
            self.write(descriptor, data, start)
            start += len(data)
        return start

    def publish(self, path: str, content: bytes, draft: str = "", is_durable: bool = True) -> None:
        """The file appears whole, or not at all."""
        draft = draft or f"{path}.new"
        with self.opened(draft, "wct") as descriptor:
            self.write(descriptor, content, 0)
            if is_durable:
                self.call("fsync", descriptor)
        self.call("rename", draft, path)
        if is_durable:
            self.sync_folder(os.path.dirname(path))

    def make_folder(self, path: str) -> None:
        with contextlib.suppress(FileExistsError):
            self.call("mkdir", path, 0o700)

    def sync_folder(self, path: str) -> None:
        """Where the file system and HTCondor allow that."""
        with contextlib.suppress(OSError), self.opened(path, "r") as descriptor:
            self.call("fsync", descriptor)
