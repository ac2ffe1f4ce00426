"""Runs the benchmarks one after another, and rewrites each one's table in docs/performance.md.

Run it as root, with the `dev` extra, on a machine that does nothing else. Name sections to run only those.
It exits with 3 if a target is missed, and with 1 if a benchmark fails, whose table then stays as it was.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import KEPT_VARIABLE, MISSED, SIZE, SIZE_VARIABLE, command_line

_PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
_CHART = "peers.svg"
# A section is named after its script. Those with long rounds have fewer.
_ROUNDS = {
    "peers": 5,
    "scale": 5,
    "queue_speed": 3,
    "event_delivery": 3,
    "log_parsing": 3,
    "log_following": 3,
    "checkpoints": 3,
    "workflows": 3,
    "batch_systems": 3,
    "queries": 3,
    "reports": 3,
    "console": 3,
    "attached_pool": 1,
    "obfuscation": 3,
}


def _place_of(name: str, page: Path) -> re.Match[str]:
    opening, closing = f"<!-- written by benchmarks/everything.py {name} -->", f"<!-- end of {name} -->"
    # The middle may not reach into another section, whose text would be lost.
    pattern = f"{re.escape(opening)}((?:(?!<!--).)*){re.escape(closing)}"
    if found := re.search(pattern, page.read_text(), re.DOTALL):
        return found
    raise SystemExit(f"{page} has no place for the table of {name}; add these lines:\n{opening}\n{closing}")


def _publish(name: str, page: Path, table: str) -> None:
    place, draft = _place_of(name, page), page.with_name(f".{page.name}.new")
    draft.write_text(f"{place.string[: place.start(1)]}\n\n{table}\n{place.string[place.end(1) :]}")
    draft.replace(page)


def _run(name: str, arguments: argparse.Namespace, kept: str) -> int:
    command = [sys.executable, str(Path(__file__).with_name(f"{name}.py"))]
    command += ("--rounds", str(arguments.rounds or _ROUNDS[name]))
    command += ("--dir", arguments.dir) if arguments.dir else ()
    command += ("--chart", str(arguments.page.with_name(_CHART))) if name == "peers" else ()
    environment = {**os.environ, SIZE_VARIABLE: str(arguments.size), KEPT_VARIABLE: kept}
    table = ""
    os.sync()  # so that none pays for the writes of the one before
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as script:
        for line in script.stdout:
            print(line, end="", flush=True)
            table += line
    if script.returncode in (0, MISSED):
        _publish(name, arguments.page, table)
    return script.returncode


def _arguments() -> argparse.Namespace:
    parser = command_line(__doc__, list(_ROUNDS), rounds=None)
    parser.add_argument("--page", type=Path, default=_PAGE, help="a copy of the page to rewrite instead")
    parser.add_argument("--size", type=float, default=SIZE, help="a share of the work, for a trial on a copy")
    arguments = parser.parse_args()
    arguments.page = arguments.page.resolve()
    if not 0 < arguments.size <= 1:
        parser.error("--size must be above 0, and 1 at most")
    if arguments.size != 1 and arguments.page == _PAGE:
        parser.error("the docs take only figures of the full size; name a copy of the page with --page")
    if not (arguments.page.is_file() and os.access(arguments.page.parent, os.W_OK)):
        parser.error(f"{arguments.page} is not a file in a folder that you may write to")
    for name in arguments.names:
        _place_of(name, arguments.page)
    return arguments


def main() -> int:
    arguments, codes, summary = _arguments(), set(), []
    with tempfile.TemporaryDirectory(dir=arguments.dir) as kept:
        for name in arguments.names:
            print(f"## {name}\n", flush=True)
            began = time.monotonic()
            codes.add(code := _run(name, arguments, kept))
            outcome = {0: "met", MISSED: "MISSED a target"}.get(code, "FAILED")
            summary.append(f"{name:<16}{time.monotonic() - began:5.0f} s  {outcome}")
            print(flush=True)
    print(*summary, sep="\n")
    return 1 if codes - {0, MISSED} else max(codes)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
