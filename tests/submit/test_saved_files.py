"""Files as people save them give the same jobs as clean ones."""

import pytest

SUBMIT = "executable = job.sh\narguments = caf\u00e9 \\\n $(a) $(b)\nqueue a,b from items.txt\n"
ITEMS = "x,1\n\u00e9,2\n"
WAYS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "utf-16-le-unmarked": lambda text: text.encode("utf-16-le"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "padded": lambda text: text.replace("\n", " \t\n ").encode(),
    "no-break-spaces": lambda text: text.replace(" = ", "\xa0=\xa0").replace("\n", "\xa0\n").encode(),
    "ctrl-z": lambda text: text.encode() + b"\x1a",
}


@pytest.mark.parametrize("way", WAYS)
def test_same_jobs(folder, way):
    folder.write("items.txt", WAYS[way](ITEMS))
    submission = folder.read_file(WAYS[way](SUBMIT))
    assert [ad["Args"] for ad in submission.ads()] == ["caf\u00e9 x 1", "caf\u00e9 \u00e9 2"]
    assert submission.warnings == []


def test_bytes_that_are_not_utf8_are_kept(folder):
    (ad,) = folder.read_file(b"", text=b"executable = job.sh\narguments = caf\xe9\nqueue").ads()
    assert ad["Args"].encode("utf-8", "surrogateescape") == b"caf\xe9"
