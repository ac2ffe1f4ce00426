"""Puts an archive's or a directory's plain files into a folder, and nothing anywhere else."""

from __future__ import annotations

import gzip
import lzma
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from jobyard.errors import InputError, UnavailableError

MOST_MEMBERS = 500_000
MOST_DEPTH = 64
MOST_HEADER = 1 << 20
# Past its first gibibyte, an archive may grow to this many times its size. Logs grow 10 to 50 times.
FREE_BYTES = 1 << 30
MOST_GROWTH = 200
_CHUNK = 1 << 20
_LEFT_FREE = 64 << 20
_LANDMARKS = {"job", "node", "server", "system", "jobyard", "htcondor", "slurm", "core_file_bt", "datastore"}
_DAMAGE: tuple[type[Exception], ...] = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    cast(type[Exception], isal_zlib.error),
    lzma.LZMAError,
    gzip.BadGzipFile,
    RecursionError,
    ValueError,
)


@dataclass
class Unpacked:
    """`root` is the snapshot's top folder, and `left_out` has a name and a reason for each member refused."""

    root: Path
    left_out: list[tuple[str, str]] = field(default_factory=list)


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile reads a long name or an extended header into memory whole.
        if self.type in (b"L", b"K", b"x", b"g", b"X") and self.size > MOST_HEADER:
            raise tarfile.ReadError(f"a header of {self.size} bytes")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> _Header:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None  # tarfile would take it for the end


def unpack(
    source: Path,
    into: Path,
    wanted: Callable[[str], bool] | None = None,
    advance: Callable[[int], None] = lambda count: None,
) -> Unpacked:
    """Fills the empty folder `into`. `wanted` picks members by their whole name, top folder included.

    `advance` is told of the bytes written. Raises InputError if `source` is damaged or beyond the limits.
    """
    into.mkdir(mode=0o700, exist_ok=True)
    filler = _Filler(source, into, wanted or (lambda name: True), advance)
    try:
        found = source.stat()
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None
    if stat.S_ISDIR(found.st_mode):
        filler.copy_directory()
    elif stat.S_ISREG(found.st_mode):
        filler.extract(max(FREE_BYTES, MOST_GROWTH * found.st_size))
    else:
        raise InputError(f"{source} is neither an archive nor a directory")
    root = _top_folder(into, filler.tops)
    prefix = "" if root == into else f"{root.name}/"
    return Unpacked(root, [(name.removeprefix(prefix), why) for name, why in filler.left_out])


def _top_folder(into: Path, tops: set[str]) -> Path:
    if len(tops) != 1:
        return into
    (name,) = tops
    if name in _LANDMARKS or name.endswith(("_logs", "_priv")) or (into / name).is_file():
        return into
    (into / name).mkdir(mode=0o700, exist_ok=True)
    return into / name


class _Filler:
    def __init__(
        self, source: Path, into: Path, wanted: Callable[[str], bool], advance: Callable[[int], None]
    ) -> None:
        self.source, self.into, self.wanted, self.advance = source, into, wanted, advance
        self.left_out: list[tuple[str, str]] = []
        self.tops: set[str] = set()
        self.members = 0

    def extract(self, allowed: int) -> None:
        declared = 0
        try:
            with ExitStack() as stack, self._open(stack) as archive:
                while member := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]
                    declared += member.size + 512
                    if member.size < 0 or declared > allowed:
                        raise InputError(
                            f"{self.source} unpacks to over {MOST_GROWTH} times its size\n"
                            "  if you trust it, unpack it with tar and give the directory"
                        )
                    self._take(archive, member)
                while archive.fileobj.read(_CHUNK) and declared <= allowed:  # the checksum comes last
                    declared += _CHUNK
        except _DAMAGE as error:
            raise InputError(f"{self.source} is damaged or cut short: {error}\n  copy it again") from None

    def _open(self, stack: ExitStack) -> tarfile.TarFile:
        try:
            file: Any = stack.enter_context(open(self.source, "rb"))  # noqa: SIM115
            if file.peek(2).startswith(b"\x1f\x8b"):  # ISA-L is several times as fast
                file = stack.enter_context(igzip.open(file))  # type: ignore[no-untyped-call]
                return tarfile.open(fileobj=file, mode="r:", tarinfo=_Header, encoding="utf-8")
            return tarfile.open(fileobj=file, tarinfo=_Header, encoding="utf-8")
        except tarfile.ReadError:
            raise InputError(f"{self.source} is not a snapshot: it is no tar archive, or damaged") from None
        except OSError as error:
            raise InputError(f"{self.source}: {error.strerror or error}") from None

    def _take(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        self._count()
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        if member.name.startswith("/") or ".." in parts or "\0" in member.name:
            self.left_out.append((member.name, "its name leads outside the snapshot"))
        elif member.isdir() or not parts:
            return
        elif not member.isreg():
            kind = "a link" if member.issym() or member.islnk() else "not a regular file"
            self.left_out.append(("/".join(parts), kind))
        else:
            content = archive.extractfile(member)
            assert content is not None
            self._write(parts, content, member.size, member.mtime)

    def copy_directory(self) -> None:
        for parts in self._walk([]):
            try:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                content = open(os.open(self.source.joinpath(*parts), flags), "rb")  # noqa: SIM115
            except OSError as error:
                self.left_out.append(("/".join(parts), str(error.strerror)))
                continue
            with content:
                found = os.fstat(content.fileno())
                self._write(parts, content, found.st_size, found.st_mtime)

    def _walk(self, parts: list[str]) -> Iterator[list[str]]:
        directory = self.source.joinpath(*parts)
        try:
            children = sorted(os.scandir(directory), key=lambda child: child.name)
        except OSError as error:
            if not parts:
                raise InputError(f"{directory}: {error.strerror}") from None
            self.left_out.append(("/".join(parts), str(error.strerror)))
            return
        for child in children:
            self._count()
            name = [*parts, child.name]
            if child.is_file(follow_symlinks=False):
                yield name
            elif not child.is_dir(follow_symlinks=False):
                self.left_out.append(
                    ("/".join(name), "a link" if child.is_symlink() else "not a regular file")
                )
            elif len(name) >= MOST_DEPTH:
                self.left_out.append(("/".join(name), f"over {MOST_DEPTH} directories deep"))
            elif not os.path.samefile(child, self.into):  # which may lie in the source
                yield from self._walk(name)

    def _count(self) -> None:
        self.members += 1
        if self.members > MOST_MEMBERS:
            raise InputError(f"{self.source} has over {MOST_MEMBERS:,} files, more than a snapshot may have")

    def _write(self, parts: list[str], content: IO[bytes], size: int, modified_at: float) -> None:
        name = "/".join(parts)
        if parts[-1].startswith("._") or parts[-1] == ".DS_Store":  # macOS adds these to what it packs
            return
        self.tops.add(parts[0])
        if not self.wanted(name):
            return
        if len(parts) > MOST_DEPTH or len(name) > 2000 or any(len(os.fsencode(p)) > 255 for p in parts):
            self.left_out.append((name[:2000], "its name is too long or too deep"))
            return
        if size > _CHUNK and size > shutil.disk_usage(self.into).free - _LEFT_FREE:
            raise UnavailableError(f"no room to unpack {self.source}\n  set TMPDIR to a larger disk")
        target = self.into.joinpath(*parts)
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            self.left_out.append((name, "a file and a directory have the same name"))
            return
        with open(descriptor, "wb") as file:
            while size > 0 and (chunk := content.read(min(size, _CHUNK))):
                size -= file.write(chunk)
                self.advance(len(chunk))
        with suppress(OverflowError, ValueError, OSError):
            os.utime(target, (modified_at, modified_at))
