import pytest

pytest.register_assert_rewrite("workflows.support")

from workflows.support import Flow  # noqa: E402


@pytest.fixture
def flow(yard):
    return Flow(yard)
