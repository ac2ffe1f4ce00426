"""Random commands and kills against a mixed load. The verdict rests on what the jobs themselves wrote."""

import collections
import contextlib
import os
import random
import signal

import pytest
from harness import COMPLETED, REMOVED, lines_of

CPUS = 3
# Each job locks its own file, and one file for each CPU that it has booked.
JOB = """trap "" TERM
exec 9> job.$JOBYARD_JOB_ID; flock -n 9 || echo "two attempts of $JOBYARD_JOB_ID" >> faults
exec 8> counting; flock 8; got=0
exec 5> cpu5 6> cpu6 7> cpu7
for fd in 5 6 7; do [ $got -lt $0 ] && flock -n $fd && got=$((got + 1)); done
flock -u 8; [ $got = $0 ] || echo "no CPU for $JOBYARD_JOB_ID" >> faults
echo $JOBYARD_JOB_ID >> starts; sleep $1; exit $((JOBYARD_PROC % 4))
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("JOBYARD_TEST_SEEDS", "2"))))
def test_nothing_is_lost_doubled_overbooked_or_stuck(yard, seed):
    chance, client = random.Random(seed), yard.client
    yard.configure("kill_grace = 0", cpus=CPUS)
    counts = {}

    def queue():
        cpus, seconds = chance.choice([1, 1, 1, 2, 3]), chance.choice([0, 0, 0, 0.05])
        count = chance.choice([1, 5] if seconds else [1, 5, 60])
        options = {
            "count": count,
            "cpus": cpus,
            "priority": chance.randrange(3),
            "log": "log",
            "cwd": yard.work,
        }
        counts[client.run(["sh", "-c", JOB, str(cpus), str(seconds)], **options)] = count

    def act():
        cluster = chance.choice(list(counts)[-6:])
        job = chance.choice([cluster, f"{cluster}.{chance.randrange(counts[cluster])}"])
        verb = chance.choice(["hold", "release", "release", "vacate", "rm", "retry", "edit"])
        if verb == "edit":
            client.edit(job, values={"JobPrio": chance.randrange(3)})
        else:
            getattr(client, verb)(job)

    def crash():
        status = client.daemon_status()
        for pid in chance.choice([[status["pid"]], status["keepers"], [status["pid"], *status["keepers"]]]):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        client.summary()

    queue()
    for step in chance.choices([queue, act, crash], [10, 25, 1], k=120):
        step()
        with contextlib.suppress(TimeoutError):
            client.wait(max(counts), timeout=chance.random() * 0.03)
    client.release(all=True)
    totals = client.wait(*counts, timeout=90)["counts"]

    ads = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in client.history()}
    assert len(ads) == sum(counts.values()) == totals["succeeded"] + totals["failed"] + totals["removed"]
    assert lines_of(yard.work / "faults") == []
    starts = collections.Counter(lines_of(yard.work / "starts"))
    for job, ad in ads.items():
        assert starts[job] <= ad["NumJobStarts"]
        if ad["JobStatus"] != REMOVED:
            assert (ad["JobStatus"], ad["ExitCode"], starts[job] > 0) == (COMPLETED, ad["ProcId"] % 4, True)
    logged = sum(line.startswith("001 ") for line in lines_of(yard.work / "log"))
    assert logged == sum(ad["NumJobStarts"] for ad in ads.values())
