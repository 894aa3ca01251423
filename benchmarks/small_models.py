"""Size, work, speed and difference of smaller models, on faces that they were not fitted to.

python benchmarks/small_models.py FACES              exports every bundled look, and `restore` and `upscaler`
python benchmarks/small_models.py FACES SOURCE COPY  compares any two, such as a teacher and its student
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mien
from mien.core.settings import no_progress
from mien.exporting.difference import METRICS, Difference
from mien.exporting.examples import choose_framing, make_feed, read_examples, run_example
from mien.exporting.graphs import count_macs, parse_graph
from mien.model_files.store import load_model

COUNT = 200
faces_by_framing = {}


def compare(folder, *names):
    models = [load_model(name, device="cpu") for name in names]
    if (framing := choose_framing(card := models[0].card)) not in faces_by_framing:
        tracks = read_examples([folder], card, COUNT // 2, no_progress)
        faces_by_framing[framing] = [face for track in tracks for face in track][:COUNT]
    faces, answers = faces_by_framing[framing], []
    for model in models:
        times, own = [], []
        for face in faces:
            began = time.thread_time()
            own.append(run_example(model, face))
            times.append(time.thread_time() - began)
        answers.append(own)
        work = count_macs(parse_graph(model), make_feed(model, faces[:1]))
        print(
            f"{Path(model.origin).name:<22} {len(model.content) / 1e6:6.2f} MB {work / 1e6:8.1f} M multiply-adds"
            f" {1000 * np.median(times):6.2f} ms"
        )
    print(f"  on {len(faces)} faces: {Difference.between(METRICS[card.task], faces, *answers)}")


if sys.argv[2:]:
    compare(Path(sys.argv[1]), *sys.argv[2:])
else:
    with tempfile.TemporaryDirectory() as scratch:
        for card in mien.models():
            if card["task"] in ("look", "restore", "upscaler"):
                compare(Path(sys.argv[1]), card["name"], mien.export(card["name"], scratch)["file"])
