"""The runner's code as one zip file, which any Python from 3.9 can import."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import io
import marshal
import sys
import zipfile
from pathlib import Path

import jobyard.runner

_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)  # a hash-based .pyc that is not compared with its source


class Bundle:
    def __init__(self, sources: dict[str, bytes]) -> None:
        self._sources = sources
        self.digest = hashlib.sha256(repr((sys.version, sources)).encode()).hexdigest()[:12]

    def content(self) -> bytes:
        """With compiled code too, since none can be cached in a zip. Another Python passes that over."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, source in self._sources.items():
                code = marshal.dumps(compile(source, name, "exec", dont_inherit=True))
                archive.writestr(name, source)
                archive.writestr(f"{name}c", importlib.util.MAGIC_NUMBER + _UNCHECKED + code)
        return packed.getvalue()


@functools.cache
def runner_bundle() -> Bundle:
    root = Path(jobyard.runner.__file__).parent
    paths = sorted(root.rglob("*.py"))
    sources = {f"jobyard/runner/{path.relative_to(root)}": path.read_bytes() for path in paths}
    return Bundle({"jobyard/__init__.py": b"", **sources})
