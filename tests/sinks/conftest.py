import contextlib

import pytest

pytest.register_assert_rewrite("sinks.receivers", "sinks.rabbit")

from sinks.rabbit import Rabbit  # noqa: E402
from sinks.receivers import Sendmail, Webhook  # noqa: E402

from jobyard.config import load_config  # noqa: E402
from jobyard.sinks import open_sink  # noqa: E402


@pytest.fixture
def closing():
    """Has something closed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def make_sink(tmp_path, closing):
    """Opens the sink that these lines of config.toml describe."""

    def make(kind, *lines):
        (tmp_path / "config.toml").write_text("\n".join(["[sinks.test]", f'kind = "{kind}"', *lines]))
        config = load_config(str(tmp_path / "config.toml"))
        assert not config.warnings
        return closing(open_sink(config.sinks[0]))

    return make


@pytest.fixture
def webhook(closing):
    return closing(Webhook())


@pytest.fixture
def sendmail(tmp_path, monkeypatch):
    """First on PATH. Ask for it before `yard`."""
    fake = Sendmail(tmp_path / "mail")
    monkeypatch.setenv("PATH", str(fake.directory), prepend=":")
    return fake


@pytest.fixture(scope="session")
def rabbit(tmp_path_factory):
    with contextlib.closing(Rabbit(tmp_path_factory.mktemp("rabbit"))) as broker:
        broker.start()
        yield broker
