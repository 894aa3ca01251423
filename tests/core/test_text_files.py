"""Tables and face files, as spreadsheets and shells save them."""

import json

import numpy as np
import pytest
from PIL import Image

import mien
from mien.analysis.face_file import FaceFile
from mien.datasets.attributes import split_by

SAVED = {
    "utf-8": str.encode,
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "text",
    [
        "file,Hat\nä.jpg,0.0\nb.jpg,1.0\n",
        "sep=,\nfile,Hat\nä.jpg,-1\nb.jpg,1\n",
        "sep=;\nfile;Hat\nä.jpg;-1,00\nb.jpg;1,00\n",
        ",Hat,file\n0,0,ä.png\n1,1e0,b.png\n",
        "My hats,\n,\nfile,Hat\nä.jpg,N\nb.jpg,Y\n",
    ],
)
def test_a_table_from_a_spreadsheet_reads_as_a_clean_one(text, saved, tmp_path):
    for stem in "äb":
        (tmp_path / f"{stem}.png").touch()
    (table := tmp_path / "table.csv").write_bytes(SAVED[saved](text))
    assert split_by(tmp_path, table, "Hat") == ([tmp_path / "ä.png"], [tmp_path / "b.png"])


@pytest.mark.parametrize("cell", ["0.5", "10", "1.000.000", "", "maybe"])
def test_a_cell_that_is_neither_yes_nor_no_is_named_by_its_line(cell, tmp_path):
    (tmp_path / "a.png").touch()
    (table := tmp_path / "table.csv").write_text(f"sep=,\nfile,Hat\na.jpg,{cell}\n")
    with pytest.raises(mien.FileError, match="line 3"):
        split_by(tmp_path, table, "Hat")


@pytest.fixture(scope="module")
def line(photo):
    return next(mien.detect(photo)).to_dict()


@pytest.mark.parametrize("saved", SAVED)
def test_a_face_file_reads_the_same_however_it_was_saved(saved, line, photo, tmp_path):
    (path := tmp_path / "faces.jsonl").write_bytes(SAVED[saved](json.dumps(line) + "\n"))
    (face,) = FaceFile(path).get_frames(photo)[0]
    assert np.array_equal(face.landmarks, line["faces"][0]["landmarks"])


@pytest.mark.parametrize(("size", "with_size"), [((640, 512), True), ((256, 320), True), ((64, 48), False)])
def test_faces_of_another_picture_of_the_same_name_are_refused(size, with_size, line, photo, model, tmp_path):
    fields = {name: value for name, value in line.items() if with_size or name not in ("width", "height")}
    (faces := tmp_path / "faces.jsonl").write_text(json.dumps(fields | {"file": "IMG.png"}))
    Image.open(photo).resize(size).save(other := tmp_path / "IMG.png")
    with pytest.raises(mien.FileError, match="another size"):
        mien.edit(other, model, faces=faces)
    Image.open(photo).save(other)
    assert mien.edit(other, model, faces=faces).exists()
