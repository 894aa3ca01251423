"""Figures for the landmarks and identity models that `mien evaluate` does not give.

python benchmarks/analysis.py profiles CFP          people 401 to 450 of CFP's Data folder
python benchmarks/analysis.py strangers FAIRFACE    the adults of FairFace's validation set
python benchmarks/analysis.py london LONDON         each neutral photo against all smiling ones
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.identity import Embedder
from mien.core.face import estimate_pose, fit_box
from mien.datasets.photos import find_landmarks, read_rgb
from mien.evaluation.scores import measure_traits
from mien.media.canvas import Canvas
from mien.model_files.store import load_model

# Which of the 68 points CFP labels on a face that looks right, and on one that looks left.
NEAR_SIDE = np.r_[0:9, 17, 19, 21, 36:40, 41, 40, 27:31, 33, 32, 31, 48, 51, 62, 57, 66]
OTHER_SIDE = np.r_[16:7:-1, 26, 24, 22, 45:41:-1, 46, 47, 27:31, 33, 34, 35, 54, 51, 62, 57, 66]
CHIN, BRIDGE, NOSE_TIP = 8, 18, 21  # in CFP's order
ADULT_AGES = ("20-29", "30-39", "40-49", "50-59", "60-69", "more than 70")


def score_profiles(folder: Path, analyser: FaceAnalyser) -> None:
    errors, yaws, missed = [], [], 0
    for path in sorted(folder.glob("Images/**/profile/*.jpg")):
        if not 400 < int(person := path.parts[-3]) <= 450:
            continue
        true = np.loadtxt(folder / "Fiducials" / person / "profile" / f"{path.stem}.txt", delimiter=",") - 1
        if (points := find_landmarks(read_rgb(path), analyser)) is None:
            missed += 1
            continue
        found = points[NEAR_SIDE if true[NOSE_TIP, 0] > true[0, 0] else OTHER_SIDE]
        errors.append(np.linalg.norm(found - true, axis=1)[CHIN:].mean() / np.linalg.norm(true[BRIDGE] - true[CHIN]))
        yaws.append(abs(estimate_pose(points)["yaw"]))
    print(f"{len(errors)} profiles, and {missed} not found")
    print(f"error from the chin on: mean {np.mean(errors):.2%}, median {np.median(errors):.2%}")
    print(f"read as 50 degrees or more: {np.mean(np.array(yaws) >= 50):.1%}")


def embed(paths: list[Path], analyser: FaceAnalyser) -> tuple[np.ndarray, np.ndarray]:
    """The embedding and the lightness of each photo that shows a face."""
    embeddings, lightness = [], []
    for image in map(read_rgb, paths):
        if (points := find_landmarks(image, analyser)) is not None:
            embeddings.append(analyser.embedder(Canvas.of(image), points))
            lightness.append(measure_traits(image, fit_box(points))[0])
    return np.array(embeddings), np.array(lightness)


def score_strangers(folder: Path, analyser: FaceAnalyser) -> None:
    with next(folder.rglob("fairface_label_val.csv")).open(encoding="utf-8") as table:
        adults = {Path(row["file"]).name for row in csv.DictReader(table) if row["age"] in ADULT_AGES}
    embeddings, lightness = embed([path for path in folder.rglob("val/*.jpg") if path.name in adults], analyser)
    for name, third in zip(("darkest", "middle", "lightest"), np.array_split(lightness.argsort(), 3), strict=True):
        cosines = (embeddings[third] @ embeddings[third].T)[np.triu_indices(len(third), 1)]
        print(f"{name} {len(third)}: {np.mean(cosines > analyser.embedder.threshold):.3%} of pairs taken for one")


def score_london(folder: Path, analyser: FaceAnalyser) -> None:
    neutral, smiling = (embed(sorted(folder.glob(f"{kind}/*.jpg")), analyser)[0] for kind in ("neutral", "smiling"))
    matched = neutral @ smiling.T > analyser.embedder.threshold
    print(f"{matched.trace()} of {len(matched)} found; {matched.sum() - matched.trace()} pairs of strangers match")


if __name__ == "__main__":
    tests = {"profiles": score_profiles, "strangers": score_strangers, "london": score_london}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", choices=tests)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--landmarks", default="landmarks")
    parser.add_argument("--identity", default="identity")
    arguments = parser.parse_args()
    analyser = FaceAnalyser(landmarker_name=arguments.landmarks)
    analyser.embedder = Embedder(load_model(arguments.identity))
    tests[arguments.test](arguments.folder, analyser)
