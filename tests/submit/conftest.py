import pytest
from submit.support import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
