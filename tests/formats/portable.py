"""A stopped yard and its jobs' directory as plain text that can be put anywhere, and back.

The root's path becomes a placeholder, each database becomes its SQL, and checksums that cover a path are made
afresh. This spells out format 1 by itself: with the product's code, a change to both would go unnoticed.
"""

import base64
import contextlib
import hashlib
import json
import os
import re
import zlib
from pathlib import Path

import apsw

FIXTURE = Path(__file__).parents[1] / "data/format-1"
ROOT = "@ROOT@"
_NOBODY = 65534
_REMADE_AT_NEED = ("*.lock", "*.sock", "*-wal", "*-shm", "reserve", "manager.log")


def pack(root, fixture, replacements):
    for path in sorted(root.rglob("*")):
        if not path.is_file() or any(map(path.match, _REMADE_AT_NEED)):
            continue
        target = fixture / path.relative_to(root)
        if path.suffix == ".db":
            target, text = target.with_suffix(".sql"), _dump(path)
        else:
            text = path.read_text().rstrip("\0")
        for old, new in {str(root): ROOT, **replacements}.items():
            text = _replaced(text, old, new)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)


def unpack(root):
    for path in (path for path in FIXTURE.rglob("*") if path.is_file()):
        target, text = root / path.relative_to(FIXTURE), _replaced(path.read_text(), ROOT, str(root))
        for owner in (",{},", '"uid":{}'):  # a log that has another owner is another log
            text = _replaced(text, owner.format(_NOBODY), owner.format(os.geteuid()))
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        if path.suffix == ".sql":
            with contextlib.closing(apsw.Connection(str(target.with_suffix(".db")))) as db:
                db.execute(text).fetchall()
        else:
            is_journal = path.name.startswith("log.journal")
            target.write_text(with_line_checksums(text) if is_journal else with_checksum(text))
    (root / "yard").chmod(0o700)


def _dump(path):
    """Triggers come after the rows, which have had their effect already."""
    with contextlib.closing(apsw.Connection(str(path))) as db:
        lines = [f"PRAGMA {name} = {db.pragma(name)}" for name in ("application_id", "user_version")]
        schema = db.execute(
            "SELECT type, name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'"
        ).fetchall()
        for kind, name, sql in sorted(schema, key=lambda row: row[0] != "table"):
            lines.append(sql)
            if kind == "table":
                columns = ",".join(f'"{row[1]}"' for row in db.execute(f"PRAGMA table_info({name})"))
                for row in db.execute(f"SELECT {columns} FROM {name}"):
                    lines.append(f"INSERT INTO {name} VALUES ({','.join(map(apsw.format_sql_value, row))})")
    return "".join(f"{line};\n" for line in lines)


def _replaced(text, old, new):
    def in_log_cursor(match):
        table = zlib.decompress(base64.urlsafe_b64decode(match[1] + "==")).replace(old.encode(), new.encode())
        return f"log1.{base64.urlsafe_b64encode(zlib.compress(table)).decode().rstrip('=')}."

    return re.sub(r"log1\.([\w-]+)\.", in_log_cursor, text.replace(old, new))


def with_checksum(text):
    """Of a checkpoint's record. Any other text stays as it is."""
    if not re.fullmatch(r'\{.*, "checksum": "\w+"\}\n', text):
        return text
    record = json.loads(text)
    del record["checksum"]
    checksum = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
    return json.dumps({**record, "checksum": checksum}) + "\n"


def with_line_checksums(text):
    lines, checksum = [], 0
    for line in text.splitlines():
        checksum = zlib.crc32(line[9:].encode(), checksum)
        lines.append(f"{checksum:08x} {line[9:]}\n")
    return "".join(lines)
