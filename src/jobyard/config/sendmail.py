"""Finds the program that takes this machine's mail."""

import os
import shutil
from collections.abc import Mapping

USUAL_DIRECTORIES = ("/usr/sbin", "/usr/lib")
NO_SENDMAIL = f"there is no sendmail on PATH or in {' or '.join(USUAL_DIRECTORIES)}"


def find_sendmail(environ: Mapping[str, str]) -> str | None:
    directories = (*environ.get("PATH", "").split(os.pathsep), *USUAL_DIRECTORIES)
    return shutil.which("sendmail", path=os.pathsep.join(filter(os.path.isabs, directories)))
