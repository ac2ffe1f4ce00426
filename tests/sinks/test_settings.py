import pytest

from jobyard.config import load_config
from jobyard.errors import InputError

# Its keys, and the text that looks like keys, must not be taken for those of the sink that follows.
FIRST = """\
[sinks.first]  # [sinks.command]
kind = "command"
batch = 5
command = ["sh", "-c", '''
[sinks.command]
url = 1
''']
[sinks.command]
"""
WEBHOOK = 'kind = "webhook"\nurl = "https://ada:s3cr@example.org/s3cr"\n'
AMQP = 'kind = "amqp"\nurl = "amqp://ada:s3cr@example.org"\n'


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "config.toml").write_text(text)
        return load_config(str(tmp_path / "config.toml"))

    return read


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("", 8, "has no kind"),
        ('kind = "kafka"', 9, "one of syslog, webhook, command, amqp"),
        ('kind = "command"', 8, "has no command"),
        ('kind = "command"\ncommand = "notify s3cr"', 10, "list of words"),
        ('kind = "command"\ncommand = []', 10, "begin with a program"),
        ('kind = "syslog"\nbatch = 0', 10, "from 1 to 10000"),
        ('kind = "syslog"\ntimeout = 0', 10, "from 1s to 1h"),
        ('kind = "syslog"\nfrom = "start"', 10, "one of now, oldest"),
        ('kind = "syslog"\nwhere = "Owner =="', 10, "column"),
        ('kind = "syslog"\naddress = "loghost:514"', 10, "udp://HOST"),
        ('kind = "syslog"\nfacility = "local8"', 10, "local7"),
        ('kind = "webhook"', 8, "has no url"),
        ('kind = "webhook"\nurl = "example.org/s3cr"', 10, "must begin https://"),
        ('kind = "webhook"\nurl = "https://ada:s3cr/t@example.org"', 10, "%XX"),
        ('kind = "webhook"\nurl = "https://a..b/s3cr"', 10, "must begin https://"),
        ('kind = "webhook"\nurl = "https://example.org/s3cr t"', 10, "no blanks"),
        (WEBHOOK + 'url_file = "url"', 10, "both set"),
        (WEBHOOK + 'token = "s3cr\\nX: 1"', 11, "one line"),
        (WEBHOOK + 'headers = { X-Key = "s3cr\\r\\nX: 1" }', 11, "one line"),
        (WEBHOOK + '[sinks.command.headers]\n"X Key" = "s3cr"', 12, "name of a header"),
        ('kind = "amqp"\nurl = "amqp://example.org/?heartbeat=5"', 10, "no ?options"),
        (AMQP, 8, "has no queue"),
        (AMQP + 'queue = "q"\nrouting_key = "k"', 12, "needs an exchange"),
        ('kind = "amqp"\nurl = "amqp://ada:12/s3cr@example.org"', 10, "%XX"),
        ('kind = "syslog"\n[sinks."a b"]', 10, "cannot be a sink's name"),
        ('kind = "syslog"\n[sinks]\nkind = "syslog"', 11, "[sinks.NAME]"),
    ],
)
def test_errors_name_the_line_and_no_secret(load, tmp_path, lines, line, cause):
    with pytest.raises(InputError) as caught:
        load(FIRST + lines)
    message = str(caught.value)
    assert message.startswith(f"{tmp_path}/config.toml:{line}: ")
    assert cause in message and "s3cr" not in message


def test_an_unknown_key_draws_a_warning(load):
    (warning,) = load(FIRST + WEBHOOK + 'secrte = "s3cr"').warnings
    assert "config.toml:11: secrte" in warning and "did you mean secret?" in warning


def test_a_secret_that_all_can_read_draws_a_warning(load, tmp_path):
    text = FIRST + WEBHOOK + 'token = "s3cr"'
    load(text)
    tmp_path.chmod(0o755)
    (tmp_path / "config.toml").chmod(0o644)
    assert [warning.split()[-1] for warning in load(text).warnings] == ["token_file", "url_file"]
    (tmp_path / "config.toml").chmod(0o640)
    assert not load(text).warnings


def test_settings_compare_by_their_secrets_but_do_not_show_them(load):
    text = FIRST + WEBHOOK + 'from = "oldest"\ntoken = "s3cr"\nsecret = "s3cr"\nheaders.X-Key = "s3cr"\n'
    config = load(text)
    assert [(sink.name, sink.batch, sink.from_oldest, sink.source) for sink in config.sinks] == [
        ("first", 5, False, "yard"),
        ("command", 100, True, "yard"),
    ]
    assert "s3cr" not in repr(config)
    assert config == load(text) != load(text.replace('token = "s3cr"', 'token = "other"'))
