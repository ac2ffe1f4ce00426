"""Reads from an ELF core file which program made it, with no need of gdb or of that program."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_ET_CORE, _PT_NOTE, _AT_ENTRY = 4, 4, 9
_NT_PRSTATUS, _NT_PRPSINFO, _NT_AUXV, _NT_FILE = 1, 3, 6, 0x46494C45
_MOST_NOTE_BYTES = 64 << 20


@dataclass(frozen=True)
class Crash:
    """`program` is a full path, or only the process's name if the core lists no mapped files."""

    program: str
    signal: int
    was_replaced: bool


def read_crash(core: Path) -> Crash | None:
    """None if the file is no core, or is cut off before it names its program."""
    with open(core, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
        header = file.read(64)
        if len(header) < 64 or not header.startswith(b"\x7fELF"):
            return None
        order, word = "<" if header[5] == 1 else ">", "Q" if header[4] == 2 else "I"
        try:
            notes: dict[int, bytes] = {}
            for kind, content in _notes(file, header, order, word):
                notes.setdefault(kind, content)
            # The process's name is cut short and can be set at will, so it is the last resort.
            name = notes[_NT_PRPSINFO][-96:-80].partition(b"\0")[0]
            program = os.fsdecode(_file_at_entry(notes, order, word) or name)
            signal = struct.unpack_from(order + "h", notes.get(_NT_PRSTATUS, bytes(14)), 12)[0]
        except (struct.error, KeyError, IndexError, OverflowError, ValueError):
            return None
    return Crash(program.removesuffix(" (deleted)"), signal, program.endswith(" (deleted)"))


def _notes(file: BinaryIO, header: bytes, order: str, word: str) -> Iterator[tuple[int, bytes]]:
    kind, table, entry_size, count = struct.unpack_from(
        order + ("H14xQ14xHH" if word == "Q" else "H10xI10xHH"), header, 16
    )
    for index in range(count if kind == _ET_CORE else 0):
        file.seek(table + index * entry_size)
        segment, start, size = struct.unpack_from(
            order + ("I4xQ16xQ" if word == "Q" else "II8xI"), file.read(56)
        )
        if segment != _PT_NOTE:
            continue
        file.seek(start)
        data, at = file.read(min(size, _MOST_NOTE_BYTES)), 0
        while at + 12 <= len(data):
            name_size, size, note = struct.unpack_from(order + "III", data, at)
            content = at + 12 + (name_size + 3) // 4 * 4
            if data[at + 12 : at + 16] == b"CORE" and content + size <= len(data):
                yield note, data[content : content + size]
            at = content + (size + 3) // 4 * 4
        return


def _file_at_entry(notes: dict[int, bytes], order: str, word: str) -> bytes | None:
    if _NT_AUXV not in notes or _NT_FILE not in notes:
        return None
    entry = dict(struct.iter_unpack(order + word * 2, notes[_NT_AUXV])).get(_AT_ENTRY, 0)
    files, size = notes[_NT_FILE], struct.calcsize(word)
    end = size * (2 + 3 * struct.unpack_from(order + word, files)[0])
    mappings = struct.iter_unpack(order + word * 3, files[2 * size : end])
    names = files[end:].split(b"\0")
    return next(
        (name for (low, high, _), name in zip(mappings, names, strict=False) if low <= entry < high), None
    )
