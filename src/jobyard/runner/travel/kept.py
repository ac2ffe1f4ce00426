"""Carries the files that ON_EXIT_OR_EVICT keeps. On the access point they are one archive, replaced whole."""

from __future__ import annotations

import contextlib
import os
import tarfile

from ..sandbox.spool import JOB_PREFIX
from .chirp import Chirp

_ARCHIVE = "kept-1.tar"  # 1 is the format


class KeptFiles:
    def __init__(self, chirp: Chirp, far_spool: str, spool: str, job: str) -> None:
        self._chirp = chirp
        self._far_folder, self._folder = (f"{top}/{JOB_PREFIX}{job}" for top in (far_spool, spool))
        self._far_archive, self._archive = f"{self._far_folder}/{_ARCHIVE}", f"{spool}/{_ARCHIVE}"

    def fetch(self) -> None:
        os.makedirs(os.path.dirname(self._folder), 0o700, exist_ok=True)
        try:
            self._chirp.fetch(self._far_archive, self._archive)
        except FileNotFoundError:
            return
        try:
            with tarfile.open(self._archive) as archive:
                archive.extraction_filter = lambda member, _: member  # the job's own, links and modes too
                archive.extractall(self._folder)
        except tarfile.TarError:
            raise OSError(0, f"{self._far_archive} is damaged") from None
        os.unlink(self._archive)

    def send(self) -> None:
        """If the attempt has kept none, those on the access point go too."""
        if not os.path.isdir(self._folder):
            with contextlib.suppress(FileNotFoundError):
                self._chirp.call("unlink", self._far_archive)
            return
        with tarfile.open(self._archive, "w") as archive:
            archive.add(self._folder, ".")
        self._chirp.make_folder(self._far_folder)
        with (
            open(self._archive, "rb") as source,
            self._chirp.opened(f"{self._far_archive}.new", "wct") as target,
        ):
            self._chirp.copy(source.fileno(), target, 0, os.fstat(source.fileno()).st_size)
            self._chirp.call("fsync", target)
        self._chirp.call("rename", f"{self._far_archive}.new", self._far_archive)
