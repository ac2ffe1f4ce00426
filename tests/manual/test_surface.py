"""A program that was written against a release keeps working."""

import inspect
import re
import typing

import pytest
from manual.pages import ROOT
from manual.surface import PRIVATE_ATTRIBUTES, breaks, current, recorded

import jobyard


def test_nothing_is_removed_or_changed():
    assert breaks(recorded(), current()) == []


def test_additions_are_recorded():
    old = recorded()
    new = [name for name, facts in current().items() if old.get(name) != facts]
    assert new == [], "if these are meant to be public for good, run `python tests/manual/surface.py`"


@pytest.mark.parametrize(
    ("replacement", "complaint"),
    [
        (lambda self, job_id, *, source=None, attrs=(): ..., None),
        (lambda self, job_id=1, source=None: ..., None),
        (lambda self, job_id: ..., "python Client.show(source) is gone"),
        (lambda self, job_id, *, source=None, attrs: ..., "python Client.show() now needs attrs"),
        (lambda self, job_id, *, source="all": ..., "python Client.show(source) no longer: default None"),
        (lambda self, *, job_id, source=None: ..., "python Client.show(job_id) no longer: at 0"),
    ],
)
def test_a_change_is_told_from_an_addition(monkeypatch, replacement, complaint):
    replacement.__annotations__ = jobyard.Client.show.__annotations__
    before = current()
    monkeypatch.setattr(jobyard.Client, "show", replacement)
    assert breaks(before, current()) == ([complaint] if complaint else [])


def test_no_method_returns_a_private_type():
    public = [getattr(jobyard, name) for name in jobyard.__all__]
    methods = [member for each in public if inspect.isclass(each) for member in inspect.getmembers(each)]
    functions = [each for each in public if inspect.isfunction(each)]
    functions += (each for name, each in methods if inspect.isfunction(each) and not name.startswith("_"))
    named = {
        name for each in functions for name in re.findall(r"\b[A-Z]\w+", str(each.__annotations__["return"]))
    }
    assert named - set(jobyard.__all__) <= {"None", *typing.__all__}


def test_the_manual_names_all_that_is_public_and_the_private_attributes():
    page = "".join(
        (ROOT / f"docs/{name}.md").read_text() for name in ("api", "snapshots", "browsing-snapshots")
    )
    names = [*jobyard.__all__, *(name for name in dir(jobyard.Client) if not name.startswith("_"))]
    assert [name for name in [*names, *PRIVATE_ATTRIBUTES] if not re.search(rf"[`.]{name}\b", page)] == []
