"""Fuzzes one parser with atheris. In tests/: python -m fuzz TARGET [--seconds N] [--keep DIRECTORY]

It goes on after a finding, saves an input and a traceback for each place that failed, and then exits with 1.
Other arguments go to libFuzzer. Add each finding to test_findings.py.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

_PARSERS = [
    "jobyard.classad",
    "jobyard.submit",
    "jobyard.logs",
    "jobyard.model",
    "jobyard.drivers",
    "jobyard.units",
]
_SLOW_SECONDS = 5


class Trial:
    def __init__(self, attempt, home, seconds):
        self._attempt, self._home = attempt, home
        self._deadline = time.process_time() + seconds
        self._executions = 0
        self._findings = set()

    def __call__(self, data):
        started = time.process_time()
        if started > self._deadline:
            print(f"{self._home.name}: {self._executions:,} executions, {len(self._findings)} findings")
            sys.stdout.flush()
            os._exit(bool(self._findings))
        self._executions += 1
        try:
            self._attempt(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "jobyard" in Path(frame.filename).parts] or frames
            place = f"{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
            self._keep(f"{type(error).__name__}-{place}", data, traceback.format_exc())
        if (seconds := time.process_time() - started) > _SLOW_SECONDS:
            self._keep(f"slow-{seconds:.0f}", data, f"took {seconds:.1f} s of CPU\n")

    def _keep(self, name, data, story):
        if name not in self._findings:
            self._findings.add(name)
            (self._home / f"finding-{name}").write_bytes(data)
            (self._home / f"finding-{name}.txt").write_text(story, errors="backslashreplace")


def _arguments(targets):
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__, allow_abbrev=False)
    parser.add_argument("target", choices=targets)
    parser.add_argument("--seconds", type=int, default=60, help="of CPU")
    parser.add_argument("--keep", type=Path, help="for the corpus and findings; a later run goes on from it")
    return parser.parse_known_args()


def _quoted(word):
    return '"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n'


def main():
    with atheris.instrument_imports(include=_PARSERS):
        from fuzz import seeds, targets

        import jobyard.classad.pcre  # noqa: F401

    options, passed_on = _arguments(targets.TARGETS)
    home = (options.keep or Path(tempfile.mkdtemp(prefix="jobyard-fuzz-"))).resolve() / options.target
    scratch, corpus, dictionary = home / "scratch", home / "corpus", home / "dictionary"
    corpus.mkdir(parents=True, exist_ok=True)
    targets.prepare(scratch)
    for number, data in enumerate(seeds.inputs(options.target)):
        (corpus / f"seed-{number}").write_bytes(data)
    dictionary.write_text("".join(_quoted(word[:64]) for word in seeds.words(options.target)))
    print(f"the corpus and findings are in {home}", file=sys.stderr)

    flags = [f"-dict={dictionary}", f"-artifact_prefix={home}/", "-max_len=4096", "-rss_limit_mb=1024"]
    trial = Trial(lambda data: targets.attempt(options.target, data, scratch), home, options.seconds)
    atheris.Setup([sys.argv[0], *flags, "-timeout=300", *passed_on, str(corpus)], trial)
    with targets.few_jobs():
        atheris.Fuzz()


main()
