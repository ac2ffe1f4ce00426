"""The campaign of faults, and proof that its checker can fail. For a long one, with its figures:

JOBYARD_CAMPAIGN_FAULTS=1000 JOBYARD_CAMPAIGN_SEED=7 pytest -s -m root tests/campaign

JOBYARD_CAMPAIGN_YARD=private plays it in one user's own yard. The evidence stays in pytest's directory.
"""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from campaign import checker
from campaign.faults import Campaign
from campaign.stage import Stage

FAULTS = int(os.environ.get("JOBYARD_CAMPAIGN_FAULTS", 20))
SEED = int(os.environ.get("JOBYARD_CAMPAIGN_SEED", 1))
IS_SHARED = os.environ.get("JOBYARD_CAMPAIGN_YARD") != "private"


@pytest.mark.root
@pytest.mark.timeout(600 + 5 * FAULTS)
def test_the_promises_hold_under_faults(accounts, public_jobyard, tmp_path):
    users = (accounts.alice, accounts.bob) if IS_SHARED else ()
    with contextlib.closing(Stage(public_jobyard, SEED, users, 32 + FAULTS // 10)) as stage:
        campaign = Campaign(stage, SEED)
        try:
            campaign.begin()
            campaign.deal(FAULTS)
        finally:
            logs = campaign.end(tmp_path / "evidence")
            (tmp_path / "logs").write_text(logs)
    # With no site-packages, it could not import jobyard if it tried.
    verdict = subprocess.run(
        [sys.executable, "-IS", checker.__file__, tmp_path / "evidence"], stdout=subprocess.PIPE
    )
    print(dict(campaign.counts), verdict.stdout.decode(), tmp_path)
    assert json.loads(verdict.stdout)["breaches"] == {}
    assert "Traceback" not in logs
