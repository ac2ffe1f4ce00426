"""The campaign of faults, and proof that its checker can fail. For a long one, with its figures:

    JOBYARD_CAMPAIGN_FAULTS=1000 JOBYARD_CAMPAIGN_SEED=7 pytest -s -m root tests/campaign -k under_faults

JOBYARD_CAMPAIGN_YARD=private plays it in one user's own yard. The evidence stays in pytest's directory.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from campaign import checker
from campaign.faults import PATIENCE, Campaign
from campaign.sabotage import SABOTAGES
from campaign.stage import Stage
from harness import until
from harness.installing import Installation
from harness.public import public_directory

FAULTS = int(os.environ.get("JOBYARD_CAMPAIGN_FAULTS", 20))
SEED = int(os.environ.get("JOBYARD_CAMPAIGN_SEED", 1))
IS_SHARED = os.environ.get("JOBYARD_CAMPAIGN_YARD") != "private"

pytestmark = [pytest.mark.root, pytest.mark.timeout(600 + 5 * FAULTS)]


def breaches_after(play, stage, directory, **ending):
    with contextlib.closing(stage):
        campaign = Campaign(stage, SEED)
        try:
            campaign.begin()
            play(campaign)
        finally:
            (directory / "logs").write_text(campaign.end(directory / "evidence", **ending))
    # With no site-packages, it could not import jobyard if it tried.
    command = [sys.executable, "-IS", checker.__file__, directory / "evidence"]
    verdict = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    print(dict(campaign.counts), verdict, directory)
    return json.loads(verdict)["breaches"]


def test_the_promises_hold_under_faults(accounts, public_jobyard, tmp_path):
    stage = Stage(
        public_jobyard, SEED, (accounts.alice, accounts.bob) if IS_SHARED else (), 32 + FAULTS // 10
    )
    assert breaches_after(lambda campaign: campaign.deal(FAULTS), stage, tmp_path) == {}
    assert "Traceback" not in (tmp_path / "logs").read_text()


@pytest.fixture
def sabotaged_jobyard(public_jobyard):
    root = public_directory()
    installation = Installation(public_jobyard, root)
    for sabotage in SABOTAGES.values():
        installation.append(sabotage.module, sabotage.code)
    # Only root can cache the changed modules, and every process would compile them again.
    modules = [installation.package / sabotage.module for sabotage in SABOTAGES.values()]
    subprocess.run([root / "bin/python", "-m", "py_compile", *modules], check=True, umask=0o022)
    yield installation.command
    shutil.rmtree(root)


def test_the_checker_finds_each_promise_broken_in_a_product_that_breaks_it(
    accounts, sabotaged_jobyard, tmp_path
):
    def play(campaign):
        def starts_of_lasting_jobs():
            where = 'regexp("-(lasting|enduring)$", JobBatchName)'
            return [ad["NumJobStarts"] for ad in stage.client.q(where=where)]

        until(lambda: stage.client.history(where='regexp("-plain$", JobBatchName)'), PATIENCE)
        campaign.awaits('"is": "event", "user": "ann", "role": "reader"', 0)
        campaign.awaits('"is": "event", "user": "bob", "role": "reader"', 0)
        campaign.strike("kill the manager")
        until(lambda: time.sleep(0.1) or min(starts_of_lasting_jobs()) > 1, PATIENCE)
        campaign.strike("kill a keeper")

    stage = Stage(sabotaged_jobyard, SEED, (accounts.alice, accounts.bob))
    found = breaches_after(play, stage, tmp_path, seconds_to_catch_up=2)  # these readers never will
    for promise, sabotage in SABOTAGES.items():
        assert any(sabotage.complaint in each for each in found.get(str(promise), ())), promise
