"""Sizes, durations, quoting and config.toml."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard.config import load_config
from jobyard.errors import InputError
from jobyard.units import parse_duration, parse_megabytes
from jobyard.words import join_words, split_words


def test_sizes():
    typed = {"512": 512, "2GB": 2048, "2 gib": 2048, "1.5G": 1536, "1K": 1, "1048577b": 2, ".5T": 524288}
    assert {text: parse_megabytes(text) for text in typed} == typed


def test_durations():
    typed = {
        "90": 90,
        "0.2": 1,
        "1.1h": 3960,
        "1h30m": 5400,
        "2 days": 172800,
        "1:30:00": 5400,
        "1-00:00:01": 86401,
    }
    assert {text: parse_duration(text) for text in typed} == typed


@pytest.mark.parametrize("text", ["", "-1", "1,5G", "1e3", "4 GX", "1:30", "5ms", "9" * 400, "\u0663"])
def test_what_is_neither(text):
    for parse in (parse_megabytes, parse_duration):
        with pytest.raises(ValueError, match="write it like"):
            parse(text)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab'\" \t\n\r\\\x0b\udcff", max_size=8), max_size=6))
def test_words_survive_quoting(words):
    assert split_words(join_words(words)) == words


def config_from(tmp_path, content):
    (tmp_path / "config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(str(tmp_path / "config.toml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_of_the_interface(tmp_path, encoding):
    text = 'default_engine = "local"\r\n[engines.local]\r\ncpus = 2\r\nmemory = "8GB"\r\ngpus = ["0", 1]\r\n'
    text += '[engines.campus]\r\nkind = "slurm"\r\npartition = "main"'
    config = config_from(tmp_path, text.encode(encoding))
    assert (config.cpus, config.megabytes, config.gpus, config.warnings) == (2, 8192, ("0", "1"), ())


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("memory = 8GB", "needs quotes"),
        ("memory = \u201c8GB\u201d", "typographic"),
        ("cpus = 0", "whole number"),
        ('gpus = "0"', "list"),
    ],
)
def test_config_error_names_the_line(tmp_path, line, advice):
    with pytest.raises(InputError, match=f"(?s)config.toml:3: .*{advice}"):
        config_from(tmp_path, f"\n[engines.local]\n{line}\n")


def test_unknown_settings_are_warned_about(tmp_path):
    first, second = config_from(tmp_path, "[engines.local]\ncpu = 2\n[engines.locl]\ncpus = 1").warnings
    assert "config.toml:2" in first and "did you mean cpus" in first
    assert "config.toml:3" in second and "did you mean local" in second


def test_longest_whole_prefix_maps_a_location(tmp_path):
    config = config_from(tmp_path, '[locations]\n"osdf:///a" = "/one"\n"osdf:///a/b/" = "/two/"')
    mapped = [
        config.map_location(text) for text in ("osdf:///a/x", "osdf:///a/b/x/", "osdf:///ab", "osdf:///a")
    ]
    assert config.map_location("osdf:///a/d?recursive") == "/one/d"
    assert mapped == ["/one/x", "/two/x/", "osdf:///ab", "/one"]


def test_file_urls_are_mapped_as_their_paths_are(tmp_path):
    config = config_from(tmp_path, '[locations]\n"/staging" = "/here"')
    mapped = [
        config.map_location(text) for text in ("file:///staging/a%20b", "/staging/a?b", "file:///other")
    ]
    assert mapped == ["/here/a b", "/here/a?b", "file:///other"]
