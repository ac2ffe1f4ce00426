"""What the manager does with the parsers' results, since it must bear all that they let through."""

import contextlib
import functools
import json
from types import SimpleNamespace

from jobyard.cli.rows import job_table
from jobyard.config.engines import KINDS, EngineConfig
from jobyard.engines.remote import choice
from jobyard.engines.remote.offers import Packer, label_of
from jobyard.manager import admission
from jobyard.manager.objects import submissions, usage
from jobyard.manager.schedds import explaining
from jobyard.manager.schedds.merging import Merger
from jobyard.model.access import Caller
from jobyard.model.ids import job_key
from jobyard.model.job import Cluster, Gate, Job, State
from jobyard.store.mirror import Mirror
from jobyard.store.reader import ALL_KEYS

_CALLER = Caller("ada")
_UNHURRIED = SimpleNamespace(paced=iter)


def send_to_clusters(spec, now):
    """Up to the point where a system's command would run."""
    (checked,) = admission.check([spec])
    ad = {"NumJobStarts": 0, "Owner": "ada", "QDate": now, **checked.spec.ad}
    job = Job(job_key(7, 0), Cluster(7, ad, Gate.OPEN, "/output"), State.IDLE, checked.spec.job_attrs(0))
    label_of(job)
    for kind in KINDS:
        choice.objections(config := EngineConfig(kind, kind), [checked.spec])
        with contextlib.suppress(ValueError):  # the job is held, with this as the reason
            Packer(config, "/spool", "yard", 1).pack(job, now)


@functools.cache
def mirror():
    return Mirror(":memory:", lambda owner: None)


class _UndoError(Exception):
    pass


def store_and_show(batches, now):
    store = mirror()
    with contextlib.suppress(_UndoError), store.transaction():
        for news in batches:
            Merger(store).take_in(news)
        store._charges.write()
        jobs = list(store.jobs(*ALL_KEYS))[:4]
        job_table([job.ad() for job in jobs], finished=True)
        shown = [
            [job.ad() for job in jobs],
            [explaining.explain(store, _CALLER, str(job.cluster.id), now) for job in jobs],
            submissions.page(store, _CALLER, submissions.Query("all", None, None, 1, 4, None)),
            usage.report(store, _CALLER, usage.Query(period="year"), now, _UNHURRIED),
        ]
        json.dumps(shown, allow_nan=False)
        raise _UndoError
