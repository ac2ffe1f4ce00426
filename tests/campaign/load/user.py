"""The programs that a user runs. Each testifies to what it is told, and may be killed at any moment.

usage: user.py ROOT USER ROLE SEED JOBYARD
"""

import contextlib
import itertools
import json
import os
import random
import sys
import time

import jobyard

root, user, role, seed, command = sys.argv[1:]
chance = random.Random(seed)
testimony = os.open(f"{root}/testimony", os.O_WRONLY | os.O_APPEND)
SECRET = f"secret-of-{user}"
MOST_QUEUED = 12
KINDS = ["sweep", "sandbox", "exiting", "workflow", "once", "saving", "boxed", "plain"]


def testify(what, **facts):
    os.write(testimony, b"\n" + json.dumps({"is": what, "user": user, "role": role, **facts}).encode())


client = jobyard.Client(on_warning=lambda message: testify("warned", message=message))


def id_of(ad):
    return f"{ad['ClusterId']}.{ad['ProcId']}"


def submit(kind, token):
    count = {"sweep": chance.randint(2, 15), "sandbox": 2}.get(kind, 1)
    values = {"ROOT": root, "KIND": kind, "TOKEN": token, "SECRET": SECRET, "COUNT": count}
    testify("asking", kind=kind, token=token, count=count)
    if kind == "workflow":
        cluster = client.submit_dag("diamond.dag", values, name=token)
    elif kind in ("sweep", "sandbox", "boxed"):
        (cluster,) = client.submit(f"{kind}.sub", values)
    else:
        options = {"name": token, "rerun": kind != "once", "log": "user.log"}
        if kind in ("exiting", "saving", "enduring"):
            options |= {"checkpoint_files": f"{token}.0.state", "checkpoint_outputs": f"{token}.0.rows"}
            options |= {"output": f"{token}.0.out", "checkpoint_exit_code": None if kind == "saving" else 85}
        cluster = client.run([f"{root}/load/job.sh", root, kind, token, SECRET, command], **options)
    testify("acknowledged", token=token, cluster=cluster)


def tend():
    """Releases what is held, and returns the user's queue."""
    queue = client.q(where=f"OwnerUid =?= {os.getuid()} || Redacted =!= true")
    for ad in queue:
        if ad["JobStatus"] == 5:
            testify("held", job=id_of(ad), code=ad["HoldReasonCode"], reason=ad["HoldReason"])
            client.release(id_of(ad))
    return queue


def pry():
    for ad in client.q(where="Redacted =?= true", limit=2):
        testify("saw", job=id_of(ad), ad=ad)
        verb = chance.choice(["rm", "hold", "vacate", "logs", "events"])
        try:
            answer = getattr(client, verb)(id_of(ad))
            gained = answer["changed"] if isinstance(answer, dict) else len(list(answer))
        except (jobyard.ForbiddenError, jobyard.UnknownJobError):
            gained = 0
        testify("pried", job=id_of(ad), verb=verb, gained=gained)


def submitter():
    kinds = itertools.cycle(chance.sample(KINDS, len(KINDS)))
    for serial in itertools.count():
        try:
            queue = tend()
            if len(queue) < MOST_QUEUED and not os.path.exists(f"{root}/calm"):
                submit(next(kinds), f"{user}{seed.rpartition('-')[2]}x{serial}")
            if chance.random() < 0.1:
                pry()
            # A workflow's own job is left out, since the order would reach jobs that are not named here.
            running = [ad for ad in queue if ad["JobStatus"] == 2 and ad["Cmd"].endswith("job.sh")]
            if chance.random() < 0.1 and running:
                job = id_of(chance.choice(running))
                testify("vacating", job=job)
                client.vacate(job)
        except jobyard.JobyardError as error:
            testify("refused", kind=error.kind, message=str(error))
        time.sleep(chance.uniform(0.1, 0.6))


def opener():
    """Queues one of each kind, and two that last until the faults are over."""
    for kind in ("lasting", "enduring", *KINDS):
        submit(kind, f"{user}-{kind}")


def prier():
    pry()


def last_cursor():
    with open(f"{root}/testimony", "rb") as file:
        lines = file.read().split(b"\n")
    for line in reversed(lines):
        if line.startswith(f'{{"is": "event", "user": "{user}", "role": "reader"'.encode()):
            with contextlib.suppress(ValueError):
                return json.loads(line)["event"]["cursor"]
    return None


def subscribe(**place):
    testify("subscribing")
    for event in client.events(follow=True, **place):
        testify("event", event=event)


def reader():
    subscribe(after=last_cursor())


def consumer():
    subscribe(consumer="campaign")


def auditor():
    """Asks for everything, once all is quiet."""
    submit("plain", f"{user}-last")
    ads = [ad for ad in client.jobs(attrs=["ClusterId", "Redacted"]) if not ad.get("Redacted")]
    client.wait(*{ad["ClusterId"] for ad in ads[-50:]})
    names = ["ClusterId", "ProcId", "JobStatus", "ExitCode", "JobBatchName", "DAGNodeName", "DAGManJobId"]
    for ad in client.jobs(where="Redacted =!= true", attrs=names):
        testify("listed", job=id_of(ad), ad=ad)
    for event in client.events():
        testify("event", event=event)


if __name__ == "__main__":
    try:
        globals()[role]()
    except jobyard.JobyardError as error:
        testify("refused", kind=error.kind, message=str(error))
        sys.exit(3)
