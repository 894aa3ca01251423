"""Nothing in a folder that may be a picture is passed over in silence."""

import os

import numpy as np
import pytest
import tifffile
from PIL import Image

import mien
from mien.media.photo.reader import read_photo
from mien.media.sources import list_media, read_kind

HEADERS = {
    "a.CR2": b"II*\0\x10\0\0\0CR\x02\0",
    "a.CR3": b"\0\0\0\x18ftypcrx ",
    "a.raf": b"FUJIFILMCCD-RAW 0201",
    "a.orf": b"IIRO\x08\0\0\0",
    "a.rw2": b"IIU\0\x18\0\0\0",
    "a.jxl": b"\xff\x0a\xfa\x7f",
    "no suffix": b"\0\0\0\x0cJXL \r\n\x87\n",
}


def test_unreadable_media_and_linked_folders_are_named(photo, astronaut, model, tmp_path):
    (folder := tmp_path / "card").mkdir()
    for name, header in HEADERS.items():
        (folder / name).write_bytes(header + bytes(64))
    tifffile.imwrite(folder / "a.dng.tif", astronaut, extratags=[(50706, "B", 4, b"\1\4\0\0", True)])
    tifffile.imwrite(folder / "a.arw", astronaut)
    with tifffile.TiffWriter(folder / "nikon.tif") as file:
        file.write(astronaut, subfiletype=1, subifds=1)
        file.write(astronaut[..., 0])
    (folder / "linked").symlink_to(photo.parent, target_is_directory=True)
    (folder / "notes.txt").write_text("not media")
    (folder / "good.png").write_bytes(photo.read_bytes())
    with pytest.raises(mien.BatchError) as caught:
        mien.edit(folder, model)
    causes = {os.path.relpath(failure.path, folder): failure.cause for failure in caught.value.failures}
    assert "link" in causes.pop("linked")
    assert "JPEG XL" in causes.pop("a.jxl") and "JPEG XL" in causes.pop("no suffix")
    assert len(causes) == 8 and all("camera RAW" in cause for cause in causes.values())
    assert [path.name for path in caught.value.written] == ["good.png"]


def test_an_unreadable_subfolder_is_named(tmp_path, monkeypatch):
    """Permissions would not stop a test that runs as root."""
    (locked := tmp_path / "locked").mkdir()
    scan = os.scandir

    def refuse(path):
        if str(path) == str(locked):
            raise PermissionError(13, "Permission denied", str(path))
        return scan(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert list_media(tmp_path) == [locked]
    with pytest.raises(mien.FileError, match="Permission denied"):
        read_kind(locked)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif", ".gif", ".bmp"])
def test_a_damaged_header_gives_a_photo_or_a_file_error(suffix, astronaut, tmp_path):
    Image.fromarray(astronaut[:32, :32]).save(path := tmp_path / f"damaged{suffix}")
    whole, rng, refused = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0), 0
    for _ in range(20):
        content = whole.copy()
        content[rng.integers(0, min(len(whole), 150), 6)] = rng.integers(0, 4, 6)
        path.write_bytes(content.tobytes())
        try:
            read_photo(path)
        except mien.FileError:
            refused += 1
    assert refused


def test_a_damaged_heic_is_not_taken_for_a_video(astronaut, tmp_path):
    Image.fromarray(astronaut[:64, :64]).save(path := tmp_path / "damaged.heic")
    path.write_bytes(path.read_bytes().replace(b"pitm", b"free"))
    with pytest.raises(mien.FileError, match="damaged, or coded"):
        read_kind(path)
