import contextlib
import os

import pytest
from harness import until
from harness.sites import site_of

_NEEDS_CLUSTER = pytest.mark.clusters
CLUSTERS = [pytest.param(kind, marks=_NEEDS_CLUSTER) for kind in ("slurm", "htcondor")]
if os.environ.get("JOBYARD_TEST_PBS"):  # no package offers PBS
    CLUSTERS.append(pytest.param("pbs", marks=_NEEDS_CLUSTER))


def pytest_generate_tests(metafunc):
    """A test with `site` runs on every engine; with `cluster`, on all but the local one."""
    for name, kinds in (("site", ["local", *CLUSTERS]), ("cluster", CLUSTERS)):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, kinds, indirect=True)


@pytest.fixture(scope="session")
def running_site():
    """Each is started when it is first asked for."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if kind not in started:
                started[kind] = stack.enter_context(site_of(kind).running())
            return started[kind]

        yield get


@pytest.fixture
def site(request, running_site):
    return running_site(request.param)


@pytest.fixture
def cluster(request, running_site):
    return running_site(request.param)


@pytest.fixture
def slurm(running_site):
    return running_site("slurm")


@pytest.fixture
def yard(request, make_yard, tmp_path):
    """One whose default engine is the test's. The test must leave nothing in that system's queue."""
    names = [name for name in ("site", "cluster", "slurm", "htcondor") if name in request.fixturenames]
    site = request.getfixturevalue(names[0]) if names else site_of("local")
    yard = site.yard(make_yard, tmp_path)
    yield yard
    if site.kind != "local":
        yard("rm", "--all", code=None)
        until(lambda: not site.unfinished(), 60)
