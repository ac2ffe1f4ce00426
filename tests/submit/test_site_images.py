"""`+SingularityImage` starts a container when the image is on this machine."""

import pytest

IMAGE = "/cvmfs/images/tools.sif"


@pytest.mark.parametrize("name", ["SingularityImage", "ApptainerImage"])
def test_a_mapped_image_acts_as_container_image(folder, name):
    local = str(folder.write("tools.sif"))
    options = {"map_location": lambda location: local if location == IMAGE else location}
    program = "executable = /only/in/the/image\n"
    submission = folder.read(f'{program}+{name} = "{IMAGE}"', **options)
    expected = folder.ad(f"{program}container_image = {IMAGE}", **options)
    assert list(submission.ads()) == [expected | {name: IMAGE}]
    assert submission.warnings == []


def test_only_the_jobs_whose_image_is_here_get_a_container(folder):
    folder.write("a.sif")
    lines = '+SingularityImage = "$(Item).sif"\nqueue in (a b)'
    assert folder.column(lines, "ContainerImage") == ["a.sif", None]
    assert "[locations]" in folder.warning(lines)


def test_container_image_wins(folder):
    folder.write("a.sif")
    folder.write("b.sif")
    assert folder.ad('+SingularityImage = "a.sif"\ncontainer_image = b.sif')["ContainerImage"] == "b.sif"
