"""An archive from elsewhere writes nothing outside its folder, and a damaged one is refused."""

import io
import tarfile

import pytest

from jobyard import InputError
from jobyard.snapshot import unpacking
from jobyard.snapshot.adopting import adopt


def archive_of(path, *members):
    """Each member is a name and its content, or a name, a type and a link's target."""
    with tarfile.open(path, "w:gz") as tar:
        for name, *rest in members:
            member = tarfile.TarInfo(name)
            if len(rest) == 1:
                member.size = len(rest[0])
                tar.addfile(member, io.BytesIO(rest[0]))
            else:
                member.type, member.linkname = rest
                tar.addfile(member)
    return path


def test_only_plain_files_inside_the_folder_are_written(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    archive = archive_of(
        tmp_path / "a.tgz",
        ("top/pbs.conf", b"kept"),
        ("top/../../outside/up", b"x"),
        (f"{outside}/absolute", b"x"),
        ("top/link", tarfile.SYMTYPE, str(outside)),
        ("top/link/through", b"kept"),
        ("top/hard", tarfile.LNKTYPE, "top/pbs.conf"),
        ("top/pipe", tarfile.FIFOTYPE, ""),
    )
    folder, manifest = adopt(archive, tmp_path / "into", lambda count: None)
    assert list(outside.iterdir()) == [] and not (folder / "link").is_symlink()
    assert {entry.path for entry in manifest.entries if entry.size} == {"pbs.conf", "link/through"}
    assert [entry.status for entry in manifest.entries].count("withheld") == 5


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        (b'{"format": 2}', "use a newer jobyard"),
        (b"[", "is damaged"),
        (
            b'{"format":1,"taken_at":"","version":"","systems":[],"problems":[],"entries":[{"path":1,"system":""}]}',
            "is damaged",
        ),
        (
            b'{"format":1,"taken_at":"","version":"","systems":[],"problems":[],"entries":[],"job_counts":{"pbs":{"held":"x"}}}',
            "is damaged",
        ),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(tmp_path, manifest, said):
    archive = archive_of(tmp_path / "a.tgz", ("top/manifest.json", manifest), ("top/pbs.conf", b"x"))
    with pytest.raises(InputError, match=said):
        adopt(archive, tmp_path / "into", lambda count: None)


def test_an_archive_that_is_cut_short_or_swells_is_refused(tmp_path, monkeypatch):
    archive = archive_of(tmp_path / "a.tgz", ("top/zeros", bytes(1 << 20)))
    (tmp_path / "cut.tgz").write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        unpacking.unpack(tmp_path / "cut.tgz", tmp_path / "one")
    monkeypatch.setattr(unpacking, "FREE_BYTES", 0)
    with pytest.raises(InputError, match="times its size"):
        unpacking.unpack(archive, tmp_path / "two")
