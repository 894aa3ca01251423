import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from support import landmarks


@pytest.fixture(scope="session")
def portraits(astronaut, hopper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    for name, picture in (("a", astronaut), ("<b>", hopper)):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder / "a.png", folder / "<b>.png"


def column(*items):
    cells = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        cells[row, 0] = item
    return cells


@pytest.fixture(scope="session")
def labelled(astronaut, hopper, tmp_path_factory):
    """One small set in every layout, labelled by the bundled models."""
    root = tmp_path_factory.mktemp("labelled")
    for name, picture in (("A", astronaut), ("B", hopper)):
        (root / "people" / name).mkdir(parents=True)
        for number, view in enumerate((picture, np.ascontiguousarray(picture[:, ::-1])), 1):
            path, points = root / "people" / name / f"{name}_{number:04d}.jpg", landmarks(view)
            Image.fromarray(view).save(path, quality=95)
            path.with_suffix(".pts").write_text(
                "version: 1\nn_points: 68\n{\n" + "".join(f"{x + 1} {y + 1}\n" for x, y in points) + "}\n"
            )
            labels = cv2.fillConvexPoly(np.zeros(view.shape[:2], np.uint8), cv2.convexHull(points.astype(np.int32)), 1)
            (root / "parsed").mkdir(exist_ok=True)
            Image.fromarray(view).save(root / "parsed" / path.name)
            Image.fromarray(labels).save(root / "parsed" / f"{path.stem}.png")
    (root / "people" / "pairs.txt").write_text("1 2\nA 1 2\nA 1 B 1\nB 1 2\nB 2 A 2\n")
    (root / "wider_face_split").mkdir()
    for split in ("train", "val"):
        (folder := root / f"WIDER_{split}" / "images" / "event").mkdir(parents=True)
        Image.fromarray(astronaut).save(folder / "one.jpg")
        table = {
            "file_list": "one",
            "face_bbx_list": np.array([[115, 65, 92, 112]]),
            "invalid_label_list": np.array([[0]]),
        }
        cells = {name: column(column(value)) for name, value in table.items()}
        savemat(root / "wider_face_split" / f"wider_face_{split}.mat", cells | {"event_list": column("event")})
    return root
