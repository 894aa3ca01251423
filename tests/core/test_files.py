"""Who may read what mien writes, and that it replaces nothing unasked."""

import errno
import os
import stat
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import posix_only

import mien
from mien.core.files import whole_file, whole_folder, write_whole


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def public():
    """A folder that everyone can reach, as pytest's own are not."""
    earlier = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)
    os.umask(earlier)


def make_input(root, file_mode=0o644, folder_mode=0o755):
    (path := root / "above" / "in" / "input.png").parent.mkdir(parents=True)
    path.touch()
    path.chmod(file_mode)
    (root / "above").chmod(folder_mode)
    return path


@posix_only
@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [
        (0o644, 0o755, (0o644, 0o755)),
        (0o777, 0o777, (0o644, 0o755)),
        (0o444, 0o711, (0o644, 0o755)),
        (0o640, 0o755, (0o640, 0o750)),
        (0o644, 0o750, (0o640, 0o750)),
        (0o600, 0o755, (0o600, 0o700)),
        (0o644, 0o700, (0o600, 0o700)),
    ],
)
def test_files_and_folders_are_no_wider_than_their_inputs(file_mode, folder_mode, expected, public):
    source = make_input(public, file_mode, folder_mode)
    (link := public / "link").symlink_to(source)
    with whole_file(output := public / "new" / "output", [link]) as draft:
        assert mode(draft) == 0o600
    assert (mode(output), mode(output.parent)) == expected
    with whole_folder(folder := public / "faces", [source.parent]) as draft:
        assert mode(draft.parent) == 0o700
        (draft / "face").touch()
    assert (mode(folder / "face"), mode(folder)) == expected


@posix_only
def test_a_file_is_no_wider_than_the_one_it_replaces(public):
    (output := public / "output").touch(0o600)
    write_whole(output, b"new", [make_input(public)], overwrite=True)
    assert (mode(output), output.read_bytes()) == (0o600, b"new")


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="gives a file to another group")
def test_what_one_group_may_read_is_not_shown_to_another(public):
    os.chown(source := make_input(public, 0o640), -1, 12345)
    write_whole(public / "output", b"", [source])
    assert mode(public / "output") == 0o600


@posix_only
def test_an_edit_and_its_sidecar_are_as_private_as_the_photo(photo, model, public):
    (source := make_input(public, 0o600)).write_bytes(photo.read_bytes())
    mien.edit(source, model, public / "out" / "a.bmp")
    assert {path.name: mode(path) for path in (public / "out").iterdir()} == {"a.bmp": 0o600, "a.c2pa": 0o600}


@pytest.fixture(params=["hard links", "none"])
def file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")  # as FAT does

    if request.param == "none":
        monkeypatch.setattr(os, "link", refuse)


def test_a_file_that_appears_meanwhile_is_kept(file_system, tmp_path):
    with pytest.raises(mien.FileError, match="already exists"), whole_file(output := tmp_path / "a", overwrite=False):
        output.write_text("precious")
    assert output.read_text() == "precious" and list(tmp_path.iterdir()) == [output]


def test_one_of_several_racing_writers_wins(file_system, tmp_path):
    output = tmp_path / "a"
    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write_whole, output, bytes([number]), overwrite=False) for number in range(8)]
    (winner,) = (number for number, writer in enumerate(writers) if writer.exception() is None)
    assert output.read_bytes() == bytes([winner]) and list(tmp_path.iterdir()) == [output]


def test_a_folder_that_is_filled_meanwhile_is_kept(tmp_path):
    with pytest.raises(mien.FileError, match="not empty"), whole_folder(folder := tmp_path / "faces") as draft:
        (draft / "a").write_text("new")
        folder.mkdir()
        (folder / "a").write_text("precious")
    assert (folder / "a").read_text() == "precious" and list(tmp_path.iterdir()) == [folder]
