import pytest
from fuzz import targets


@pytest.fixture
def scratch(tmp_path):
    targets.prepare(path := tmp_path / "scratch")
    return path
