import pytest
from logs.following import Source


@pytest.fixture
def log(tmp_path):
    return tmp_path / "job.log"


@pytest.fixture
def follow():
    """Makes followers of some patterns, and closes them."""
    made = []

    def make(*patterns, **options):
        made.append(Source(*patterns, **options))
        return made[-1]

    yield make
    for source in made:
        source.follower.close()
