"""Keeps keys, tokens and passwords out of a snapshot, under whatever name they lie."""

from __future__ import annotations

import base64
import bz2
import gzip
import lzma
import os
import re
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from ahocorasick_rs import BytesAhoCorasick

from .collect.redaction import without_secrets
from .manifest import Entry, Manifest

Redact = Callable[[bytes], bytes]

HEAD = 1024
"""How much of a file tells its kind."""
A_KEY = "a key or a password"

_MOST_SECRET_BYTES = 64 << 10
_MOST_KEYS = 1000
_SHORTEST = 8
_PIECE = 1 << 20
_THREADS = 3
_KEY_NAME = re.compile(
    r"""(?: .*(?:password|passwd|secret|token|credential)s?(?:\.d|\.txt|\.json)?
      | .*\.(?:key|keytab|jwks?|jwt|p12|pfx|cr|cred)
      | id_(?:rsa|dsa|ecdsa|ed25519) | \.(?:pgpass|netrc|ssh) | krb5cc.* | x509up_.* )
    (?: ~ | [._-](?:bak|backup|old|orig|new|save|tmp|gz|xz|bz2|[\d._-]+) )* | \.?db_password.*""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_KEY_FILE = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")
_CORE_NAME = re.compile(r"core(?:[._-](?:.*[._-])?\d+)?(?:\.(?:gz|xz|bz2|zst|lz4))?")
_CORE_FILE = re.compile(rb"\x7fELF.{12}(?:\x04\0|\0\x04)", re.DOTALL)
_ARCHIVE = re.compile(
    rb".{257}ustar|PK\x03\x04|7z\xbc\xaf|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|PGDMP", re.DOTALL
)
_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": lambda path, mode: gzip.open(path, mode, 1),  # noqa: SIM115
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lambda path, mode: lzma.open(path, mode, preset=0 if "w" in mode else None),  # noqa: SIM115
}
_COMPRESSED |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 9)}
_MOST_UNPACKED = 8 << 30

_SHAPED_NEEDLES = (b"PRIVATE KEY-----", b".eyJ")
_SHAPED = re.compile(
    rb"(?<=PRIVATE KEY-----)(?:[^-]|-(?!----)){40,16000}(?=-----END)"
    rb"|(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*"
)
_OF_A_KEY = re.compile(rb"(?<!\\)[\w+/]")
# PBS's settings. Its listings, scripts and hooks' code are kept as they are.
_SETTINGS = re.compile(
    r"pbs\.conf|system/pbs_environment|server/qmgr_\w+\.out"
    r"|[^/]*_priv[^/]*/(?!accounting/|jobs/|topology/)(?!.*\.(?:PY|HK|TR)$).*"
)
_HOOK_LISTING = "hook/"
_HOOK_SETTINGS = re.compile(rb"(?<= application/x-config base64 -\n)(?:[\w+/=]+\n)+")


def is_named_as_a_key(name: str) -> bool:
    return bool(_KEY_NAME.fullmatch(name))


def why_withheld(name: str, head: bytes) -> str:
    """Empty if a file with this name, which begins so, may be packed."""
    if is_named_as_a_key(name) or _KEY_FILE.match(head):
        return A_KEY
    if _CORE_FILE.match(head) or _CORE_NAME.fullmatch(name) or (name.startswith("core") and b"\0" in head):
        return "a core file"
    return "an archive, which may hold keys" if _ARCHIVE.match(head) else ""


class _WithheldError(Exception):
    pass


class Secrets:
    def __init__(self) -> None:
        self._contents: set[bytes] = set()

    def learn_from(self, place: Path) -> None:
        """A file, or a directory of files, whose content must appear nowhere."""
        with suppress(OSError):
            for file in sorted(place.iterdir())[:_MOST_KEYS] if place.is_dir() else [place]:
                with suppress(OSError):
                    if file.is_file():
                        with open(file, "rb") as opened:
                            self._contents.add(opened.read(_MOST_SECRET_BYTES).strip())

    def remove(
        self,
        folder: Path,
        manifest: Manifest,
        redactions: Mapping[str, Redact],
        advance: Callable[[int], None],
    ) -> None:
        """Takes them out of the files in `folder` and of the manifest. `advance` is told of bytes done."""
        for entry in manifest.entries:
            if entry.size is not None and is_named_as_a_key(os.path.basename(entry.path)):
                self.learn_from(folder / entry.path)
        sieve = _Sieve(set(self._contents) - {b""})

        def clean(text: str) -> str:
            return text and os.fsdecode(without_secrets(sieve.blank(os.fsencode(text))))

        def sifted(entry: Entry) -> Entry:
            entry = replace(entry, stderr=clean(entry.stderr), reason=clean(entry.reason))
            return entry if entry.size is None else sieve.sift(folder, entry, redactions.get(entry.path))

        threads = ThreadPoolExecutor(_THREADS)
        try:
            for index, entry in enumerate(threads.map(sifted, manifest.entries)):
                advance(manifest.entries[index].size or 0)
                manifest.entries[index] = entry
        finally:
            sieve.is_cancelled = True
            threads.shutdown(cancel_futures=True)
        manifest.problems = [replace(problem, text=clean(problem.text)) for problem in manifest.problems]


def _spellings(content: bytes) -> Iterator[bytes]:
    if len(content) >= _SHORTEST and len(set(content)) > 3:
        yield from (content, content.hex().encode(), base64.b64encode(content).rstrip(b"="))
        yield from re.findall(rb"(?m)^[^\s#]{20,}$", content)


class _Sieve:
    def __init__(self, contents: set[bytes]) -> None:
        self.is_cancelled = False
        self._contents = contents
        known = {spelling for content in contents for spelling in _spellings(content)}
        self._needles = [*_SHAPED_NEEDLES, *known]
        self._search = BytesAhoCorasick(self._needles)

    def blank(self, text: bytes) -> bytes:
        """Lengths stay, and with them columns and the offsets in a binary file."""
        found = {index for index, _, _ in self._search.find_matches_as_indexes(text, overlapping=True)}
        known = [self._needles[index] for index in found if index >= len(_SHAPED_NEEDLES)]
        if len(known) < len(found):
            text = _SHAPED.sub(lambda match: _OF_A_KEY.sub(b"*", match[0]), text)
        for secret in sorted(known, key=len, reverse=True):
            text = text.replace(secret, b"*" * len(secret))
        return text

    def sift(self, folder: Path, entry: Entry, redact: Redact | None) -> Entry:
        file = folder / entry.path
        if entry.path.startswith(_HOOK_LISTING):
            redact = partial(_HOOK_SETTINGS.sub, _in_base64)
        elif _SETTINGS.fullmatch(entry.path):
            redact = without_secrets
        try:
            was_changed = self._rewrite(file, redact)
        except _WithheldError as error:
            file.unlink()
            return replace(entry, status="withheld", reason=str(error), size=None, sha256=None)
        if was_changed:
            reason = entry.reason or "secrets in it were taken out"
            return replace(entry, reason=reason, size=file.stat().st_size, sha256=None)
        return entry

    def _rewrite(self, file: Path, redact: Redact | None) -> bool:
        """Most files hold no secret, and are only read."""
        found = file.stat()
        with open(file, "rb") as opened:
            start = opened.read(_MOST_SECRET_BYTES)
        if start.strip() in self._contents:
            raise _WithheldError(A_KEY)
        opener = next((opener for magic, opener in _COMPRESSED.items() if start.startswith(magic)), open)

        def cleaned(piece: bytes) -> bytes:
            return self.blank(redact(piece) if redact else piece)

        if all(cleaned(piece) == piece for piece in self._pieces(file, opener)):
            return False
        fresh = file.with_name(f".jobyard-redacted-{threading.get_ident()}")
        try:
            with opener(fresh, "wb") as output:
                output.writelines(map(cleaned, self._pieces(file, opener)))
            os.utime(fresh, (found.st_mtime, found.st_mtime))
            fresh.replace(file)
        finally:
            fresh.unlink(missing_ok=True)
        return True

    def _pieces(self, file: Path, opener: Callable[..., IO[bytes]]) -> Iterator[bytes]:
        with opener(file, "rb") as opened:
            for number, piece in enumerate(_whole_lines(opened)):
                if self.is_cancelled:
                    raise CancelledError
                if not number and (reason := why_withheld(file.name, piece[:HEAD])):
                    raise _WithheldError(reason)
                if not number and (piece.strip() in self._contents or piece.startswith(tuple(_COMPRESSED))):
                    raise _WithheldError(
                        A_KEY if piece.strip() in self._contents else "it is compressed twice"
                    )
                if opener is not open and number * _PIECE > _MOST_UNPACKED:
                    raise _WithheldError(f"it unpacks to over {_MOST_UNPACKED >> 30} GB")
                yield piece


def _whole_lines(file: IO[bytes]) -> Iterator[bytes]:
    """A piece does not end inside a key or a hook's settings."""
    try:
        while piece := file.read(_PIECE):
            piece += file.readline(_PIECE)
            tail = piece[-_MOST_SECRET_BYTES:]
            if b"-----BEGIN " in tail or b"x-config base64" in tail:
                piece += file.read(_MOST_SECRET_BYTES) + file.readline(_PIECE)
            yield piece
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise _WithheldError("it is damaged, and so cannot be searched for keys") from None


def _in_base64(match: re.Match[bytes]) -> bytes:
    try:
        settings = base64.b64decode(match[0])
    except ValueError:
        return match[0]
    redacted = without_secrets(settings)
    return match[0] if redacted == settings else base64.b64encode(redacted) + b"\n"
