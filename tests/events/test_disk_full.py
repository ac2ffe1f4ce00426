import os

import pytest
from harness import until
from harness.appending import fill

pytestmark = pytest.mark.root


@pytest.fixture
def yard(small_disk, make_yard):
    yard = make_yard(small_disk / "yard")
    yard.configure()
    return yard


def test_old_events_that_cannot_be_dropped_hold_up_nothing(small_disk, yard):
    yard.sh("true", "--hold", "--count", 12_000)
    yard("daemon", "restart")
    yard.configure('[events]\nmax_size = "1KB"')
    fill(small_disk)
    for job in range(3):
        yard("rm", f"1.{job}")
    os.unlink(small_disk / "filler")
    until(lambda: yard.query("SELECT count(*) FROM events")[0][0] < 20)
