"""The seeded campaign. For a long one, with its counts:

JOBYARD_CAMPAIGN_ROUNDS=1000 JOBYARD_CAMPAIGN_SEED=7 pytest -s -m root tests/checkpoints/test_campaign.py
"""

import os
import subprocess

import pytest
from checkpoints.campaign import Campaign, Round

ROUNDS = int(os.environ.get("JOBYARD_CAMPAIGN_ROUNDS", 30))
SEED = int(os.environ.get("JOBYARD_CAMPAIGN_SEED", 1))

pytestmark = pytest.mark.timeout(120 + 2 * ROUNDS)


def check(campaign):
    campaign.run(ROUNDS)
    print("", *(f"{count:6} {name}" for name, count in sorted(campaign.counts.items())), sep="\n")
    assert campaign.failures == []
    for word in ("while saving", "while restoring", "damage"):
        assert any(word in name for name in campaign.counts)


def test_outputs_are_exact_whatever_is_killed_or_damaged(yard):
    check(Campaign(yard, yard.work, SEED))


@pytest.mark.root
def test_outputs_are_exact_when_the_disk_fills_too(small_disk, make_yard):
    subprocess.run(["mount", "-o", f"remount,size={24_000 + 30 * ROUNDS}k", small_disk], check=True)
    campaign = Campaign(make_yard(small_disk / "yard"), small_disk / "rounds", SEED, small_disk)
    check(campaign)
    assert any("fill disk" in name for name in campaign.counts)


def test_the_check_fails_for_an_output_that_is_not_declared(yard):
    careless = Round(Campaign(yard, yard.work, SEED), 0)
    careless.is_sandbox, careless.outputs = False, "table.bin, part-*.txt"
    careless.plan = [(6, "kill runner", "running")]
    assert careless.play()[0] == "differs: out.txt"
