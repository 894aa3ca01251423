import numpy as np
import pytest
from PIL import Image
from training_support import format_pts

import mien
from mien.datasets.portraits import read_portraits

POINTS = np.array([[10.0, 20], [30, 5], [7, 40]])


WRITERS = {
    "a.pts": format_pts,
    "a.asf": lambda points: (
        f"# shape\n\n{len(points)}\n"
        + "".join(f"0 \t4 \t{(x + 0.5) / 320} \t{(y + 0.5) / 256} \t0\n" for x, y in points)
        + "a.bmp"
    ),
    "all.xml": lambda points: (
        "<dataset><images>\n<image file='.\\a.JPG'>\n<box top='1' left='1' width='9' height='9'>\n"
        + "".join(f"<part name='{index}' x='{x}' y='{y}'/>\n" for index, (x, y) in reversed(list(enumerate(points))))
        + "</box><box ignore='1'/></image></images></dataset>"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_every_format_gives_the_same_points(name, saved, astronaut, tmp_path):
    Image.fromarray(astronaut).save(tmp_path / "a.JPG")
    (tmp_path / name).write_bytes(saved(WRITERS[name](points := np.tile(POINTS, (4, 1)) + np.arange(12)[:, None])))
    (portrait,) = read_portraits(tmp_path)
    assert portrait.landmarks == pytest.approx(points)


@pytest.mark.parametrize(("name", "line"), [("a.pts", 5), ("a.asf", 5), ("all.xml", 5)])
def test_a_bad_annotation_is_named_by_file_and_line(name, line, astronaut, tmp_path, caplog):
    Image.fromarray(astronaut).save(tmp_path / "a.JPG")
    (tmp_path / name).write_text(WRITERS[name](POINTS * [[1], [np.nan], [1]]))
    with pytest.raises(mien.FileError, match="no photo with usable"):
        read_portraits(tmp_path)
    assert f"{name}: line {line}:" in caplog.text
