import os
import re
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from skimage import data
from support import ffmpeg, flat_model

# Tests run side by side, where pools of spinning threads would starve each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
ABSENT = [name for name in ("torch", "ray", "dlib") if not find_spec(name)]  # some systems have no wheels for these


def skip_if_absent(report):
    for name in ABSENT if report.failed else ():
        if re.search(f"(No module named '|this needs ){name}\\b", report.longreprtext):
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {name}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_absent((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_absent((yield))


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    os.environ["MIEN_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def astronaut():
    """Wider than high, so that a wrong turn cannot go unseen."""
    return np.ascontiguousarray(data.astronaut()[:256, 64:384])


@pytest.fixture(scope="session")
def hopper():
    from matplotlib import cbook

    with cbook.get_sample_data("grace_hopper.jpg") as file:
        return np.array(Image.open(file).resize((256, 300)).crop((0, 20, 256, 276)))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return flat_model(tmp_path_factory.mktemp("model") / "flat.onnx")


@pytest.fixture(scope="session")
def photo(tmp_path_factory, astronaut):
    path = tmp_path_factory.mktemp("photo") / "astronaut.png"
    Image.fromarray(astronaut).save(path)
    return path


@pytest.fixture(scope="session")
def clip(tmp_path_factory, photo):
    """Two seconds of a drifting face, with sound."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    ffmpeg(
        *("-loop", 1, "-r", 12, "-i", photo, "-f", "lavfi", "-i", "sine=440:r=44100", "-t", 2),
        *("-vf", "crop=288:224:n:0,format=yuv420p", "-c:v", "libx264", "-crf", 12, "-c:a", "aac", path),
    )
    return path
