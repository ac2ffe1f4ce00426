"""A second installation of the package, whose files a test may change."""

import shutil
import subprocess
from pathlib import Path

_WHERE = """
import os, sys, apsw, jobyard
for path in (os.path.realpath(sys.executable), *(os.path.dirname(m.__file__) for m in (jobyard, apsw))):
    print(path)
"""


class Installation:
    """It borrows the Python and the dependencies of the installation that `command` belongs to."""

    def __init__(self, command, root):
        found = subprocess.check_output([Path(command).with_name("python"), "-Ic", _WHERE], text=True)
        python, self._original, dependency = map(Path, found.splitlines())
        subprocess.run([python, "-m", "venv", "--without-pip", root], check=True, umask=0o022)
        (packages,) = root.glob("lib/python*/site-packages")
        (packages / "dependencies.pth").write_text(f"{dependency.parent}\n")
        self.package, self.command = packages / "jobyard", root / "bin/jobyard"
        self.command.write_text(
            f"#!{root}/bin/python\nfrom jobyard.cli.main import main\nraise SystemExit(main())\n"
        )
        self.command.chmod(0o755)
        self.install()
        subprocess.run(["chmod", "-R", "a+rX", root], check=True)

    def install(self):
        shutil.copytree(self._original, self.package)

    def uninstall(self):
        shutil.rmtree(self.package)

    def append(self, module, code):
        with open(self.package / module, "a") as file:
            file.write(f"\n\n{code}\n")
