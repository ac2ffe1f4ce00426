import pytest
from workflows.support import Flow


@pytest.fixture
def flow(yard):
    return Flow(yard)
