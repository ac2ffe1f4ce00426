"""A quick run of each target, on inputs that are the same every time."""

import os
import subprocess

import pytest
from fuzz import seeds, targets
from fuzz.confinement import confined
from fuzz.mutations import mutants


@pytest.mark.parametrize("target", targets.TARGETS)
def test_seeds_and_their_mutants_give_a_result_or_an_error(target, scratch):
    results = 0
    with targets.few_jobs():
        for data in (*seeds.inputs(target), *mutants(target, seed=1, count=150)):
            try:
                results += targets.attempt(target, data, scratch) is None
            except Exception as error:
                error.add_note(f"the input: {data!r}")
                raise
    assert results > 20, "the inputs are refused before they get anywhere"


def test_an_input_reaches_nothing_outside_the_scratch_folder(scratch, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("error : it was read\n")
    for line in (f"include : {outside}", "include : ../outside", f"queue from touch {outside}.new |"):
        assert "refused by the fuzzer" in targets.attempt("submit", line.encode(), scratch)
    with confined(scratch):
        assert not os.path.exists(outside)
        with pytest.raises(PermissionError):
            subprocess.run(["true"])
    assert sorted(os.listdir(tmp_path)) == ["outside", "scratch"]
