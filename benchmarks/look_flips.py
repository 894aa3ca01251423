"""How often a look changes the mind of a classifier that was trained apart from it.

TRAIN and TEST are folders of aligned CelebA photos that no look was trained on.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_model, save_model
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import mien
from mien.core.system import keep_freed_memory
from mien.datasets import augment
from mien.datasets.attributes import read_table
from mien.datasets.photos import read_rgb
from mien.training.blocks import conv, stage, to_planes
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast

ATTRIBUTES = ("Smiling", "Young", "Male")
GOALS = {  # the attribute, and the answer that the look should lead to
    **{"smile": (0, True), "neutral": (0, False), "younger": (1, True)},
    **{"older": (1, False), "masculine": (2, True), "feminine": (2, False)},
}
SIZE, STEPS, BATCH = 80, 1200, 48


def face_of(photo: np.ndarray, x: int = 0, y: int = 0) -> np.ndarray:
    """Forehead to chin: looks leave the hair alone."""
    return cv2.resize(photo[72 + y : 184 + y, 33 + x : 145 + x], (SIZE, SIZE), interpolation=cv2.INTER_AREA)


def labelled(folder: Path, table: Path) -> tuple[list[Path], np.ndarray]:
    (_, header), *rows = read_table(table)
    names, columns = {path.name for path in folder.iterdir()}, [header.index(name) for name in ATTRIBUTES]
    rows = [row for _, row in rows if row[0] in names]
    return [folder / row[0] for row in rows], np.array([[row[at] == "1" for at in columns] for row in rows])


def train(net: nn.Module, paths: list[Path], labels: np.ndarray) -> None:
    rng, optimiser, true = np.random.default_rng(0), Optimiser(net, 3e-3, 0.1), torch.from_numpy(labels).float()
    for step in range(STEPS):
        chosen = rng.integers(len(paths), size=BATCH)
        faces = (face_of(read_rgb(paths[index]), *rng.integers(-4, 5, 2)) for index in chosen)
        seen = np.stack([augment.relight(face, rng, 0.3)[:, :: rng.choice([-1, 1])] for face in faces])
        with autocast():
            logits = net(to_planes(torch.from_numpy(seen))).float()
        # Weighted, so that neither answer is the more likely one to begin with.
        loss = binary_cross_entropy_with_logits(logits, true[chosen], pos_weight=1 / true.mean(0) - 1)
        optimiser.update(loss, step / STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "table"):
        parser.add_argument(name, type=Path)
    parser.add_argument("looks", nargs="*", default=list(GOALS), help="A bundled look, or LOOK=FILE.onnx")
    parser.add_argument("--classifier", type=Path, default=Path("classifier.safetensors"), help="Trained if missing")
    parser.add_argument("--faces", type=int, default=200)
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    net = nn.Sequential(conv(3, 16, 2), stage(16, 32), stage(32, 64), stage(64, 64), nn.Flatten(), nn.Linear(1600, 3))
    if arguments.classifier.exists():
        load_model(net, arguments.classifier)
    else:
        train(net.to(memory_format=torch.channels_last), *labelled(arguments.train, arguments.table))
        save_model(net.to(memory_format=torch.contiguous_format), str(arguments.classifier))
    net.eval().requires_grad_(False)
    paths, labels = labelled(arguments.test, arguments.table)

    def answer(photo: np.ndarray, attribute: int) -> bool:
        return bool(net(to_planes(torch.from_numpy(face_of(photo)[None])))[0, attribute] > 0)

    for look in arguments.looks:
        (attribute, goal), model, flips = GOALS[look.partition("=")[0]], look.rpartition("=")[2], []
        photos = [read_rgb(paths[index]) for index in np.flatnonzero(labels[:, attribute] != goal)[: arguments.faces]]
        for photo in (each for each in photos if answer(each, attribute) != goal):
            try:
                flips.append(answer(mien.edit(photo, model), attribute) == goal)
            except mien.NoFaceError:
                flips.append(False)
        print(f"{look}: flips {np.mean(flips):.0%} of the {len(flips)} of {len(photos)} faces that it had right")


if __name__ == "__main__":
    main()
