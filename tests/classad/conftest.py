import time

import pytest


@pytest.fixture(autouse=True, scope="module")
def utc():
    """The recordings were made in UTC, and the oracle runs in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
