"""Making the smallest copy of a model that cannot be told from it."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from mien.core.files import write_whole
from mien.core.options import ExportOptions
from mien.core.settings import ModelName, Progress, no_progress
from mien.editing.edits import EDIT_TASKS, Edit
from mien.errors import FileError, UsageError, blame
from mien.exporting import graphs
from mien.exporting.difference import METRICS, Difference
from mien.exporting.examples import Example, make_feed, read_examples, read_own_examples, run_example
from mien.exporting.int8 import list_hidden, quantise
from mien.exporting.low_rank import Factoriser
from mien.jobs.outputs import check_free, file_identity
from mien.model_files.mobile import MOBILE_SUFFIX
from mien.model_files.safety import refuse_unsafe
from mien.model_files.session import Model
from mien.model_files.store import load_model

log = logging.getLogger(__name__)

CALIBRATING, CHECKING, BATCH = 96, 48, 12  # faces
FEWEST_FOR_LOW_RANK = 48  # axes found on fewer faces would fit only those
LOST_VARIANCES = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0003)
FLOAT_SHARES = (0.25, 0.5)  # of the convolutions, where int8 for all of them is too rough
TIMED_SECONDS = 0.2


def fill_up(examples: list[Example], count: int, rng: np.random.Generator) -> list[Example]:
    """Up to `count` as they are, and variations for the rest."""
    real = [examples[index] for index in rng.permutation(len(examples))[:count]]
    return real + [real[index % len(real)].vary(rng) for index in range(count - len(real))]


class Calibration:
    """Faces to calibrate on, and others to compare a copy with its source on."""

    def __init__(self, source: Model, data: Sequence[Path], progress: Progress) -> None:
        self.source, self.metric, rng = source, METRICS[source.card.task], np.random.default_rng(0)
        if data:
            tracks = read_examples(data, source.card, (CALIBRATING + CHECKING) // 2, progress)
            self.faces = [example for track in tracks for example in track]
            # In the order read, so that neighbouring frames of a video fall on one side.
            cut = len(self.faces) * CALIBRATING // (CALIBRATING + CHECKING)
            seen, unseen = self.faces[: max(cut, 1)], self.faces[cut:]
        else:
            seen = unseen = self.faces = read_own_examples(source)
        # Half are variations whatever the data, so that the ranges also hold for darker and harsher pictures.
        calibrating = fill_up(fill_up(seen, CALIBRATING // 2, rng), CALIBRATING, rng)
        batches = CALIBRATING // BATCH
        self.feeds = [make_feed(source, calibrating[start::batches]) for start in range(batches)]
        self.checking = fill_up(unseen, CHECKING, rng)
        self.one_face = make_feed(source, self.checking[:1])
        self.answers = [run_example(source, example) for example in self.checking]
        self.checked_on = f"{min(len(unseen), CHECKING)} " + ("held-out faces" if data else "portraits")
        if len(unseen) < CHECKING:
            self.checked_on += f", and {CHECKING - len(unseen)} variations"

    def compare(self, content: bytes, count: int = CHECKING) -> Difference:
        copy, faces = Model(self.source.origin, content, "cpu"), self.checking[:count]
        return Difference.between(self.metric, faces, self.answers[:count], [run_example(copy, face) for face in faces])

    def time_model(self, model: Model) -> float:
        """Of CPU time for one face, which other work on the machine disturbs least."""
        model(**self.one_face)
        began, runs = time.thread_time(), 0
        while (spent := time.thread_time() - began) < TIMED_SECONDS:
            model(**self.one_face)
            runs += 1
        return round(1000 * spent / runs, 2)


def make_candidates(graph: ModelProto, calibration: Calibration, methods: list[str]) -> Iterator[ModelProto]:
    """The smallest first."""

    def measure_harm(name: str) -> float:
        alone = quantise(graph, calibration.feeds[:1], [name])
        return calibration.compare(graphs.serialise(alone, calibration.source.card), BATCH).overall

    hidden = list_hidden(graph)
    if methods == ["mobile"]:
        yield graph
    elif not hidden:
        log.warning("%s: has no float convolutions left to shrink", calibration.source.origin)
        yield graph
    elif "low-rank" in methods:
        for thin in map(Factoriser(graph, calibration.feeds).split, LOST_VARIANCES):
            yield quantise(thin, calibration.feeds) if "int8" in methods else thin
    else:
        yield quantise(graph, calibration.feeds)
        hidden.sort(key=measure_harm, reverse=True)
        for share in FLOAT_SHARES:
            yield quantise(graph, calibration.feeds, hidden[int(share * len(hidden)) :])


def find_smallest(graph: ModelProto, calibration: Calibration, methods: list[str], progress: Progress) -> ModelProto:
    source, differences = calibration.source, []
    for number, copy in enumerate(make_candidates(graphs.fuse_graph(graph), calibration, methods), 1):
        differences.append(calibration.compare(graphs.serialise(copy, source.card)))
        if differences[-1].share <= 1:
            return copy
        progress("Trying sizes", number, None)
    raise FileError(
        source.origin,
        f"is not exported, since the copy would be visibly worse: {min(differences, key=lambda each: each.share)}. "
        "Other --data or other methods may pass, or a student from `mien train distill`",
    )


def choose_output(source: Model, output: Path | None, mobile: bool) -> Path:
    suffix, given = MOBILE_SUFFIX if mobile else ".onnx", Path(source.origin)
    name = f"{given.stem}-small{suffix}"
    if output is None:
        return given.with_name(name) if given.is_file() else Path(name)
    if output.is_dir():
        return output / name
    if output.suffix.lower() not in (suffix, MOBILE_SUFFIX):
        raise UsageError(f"{output}: a model is written as .onnx, or in the mobile format as {MOBILE_SUFFIX}")
    return output


def export_model(name: ModelName, output: Path | None, data: Sequence[Path], options: ExportOptions) -> dict[str, Any]:
    overwrite, progress = options["overwrite"], options["progress"] or no_progress
    source = load_model(name, *METRICS, device="cpu")
    output = choose_output(source, output, options["mobile"])
    used = {"low-rank": options["low_rank"], "int8": options["int8"], "mobile": output.suffix.lower() == MOBILE_SUFFIX}
    if not (methods := [name for name in used if used[name]]):
        raise UsageError("without int8, choose low rank or the mobile format")
    if "low-rank" in methods and not data:
        raise UsageError(f"low rank is fitted to faces: give --data with at least {FEWEST_FOR_LOW_RANK}")
    if source.card.task in EDIT_TASKS:
        Edit(source)  # refuses one that does not do as its card says
    if source.card.task in ("detector", "landmarks") and source.card.arch:
        raise FileError(source.origin, f"is of the reference kind {source.card.arch!r}, which cannot be exported")
    own_files = [Path(name)] if Path(name).is_file() else []
    check_free(output, overwrite, set(map(file_identity, own_files)))
    graph, calibration = graphs.parse_graph(source), Calibration(source, data, progress)
    if "low-rank" in methods and len(calibration.faces) < FEWEST_FOR_LOW_RANK:
        raise FileError(data[0], f"shows {len(calibration.faces)} faces, and low rank needs {FEWEST_FOR_LOW_RANK}")
    history = {"exported as": ", ".join(methods), "exported from": source.digest}
    card = replace(source.card, training=source.card.training | history)
    # ONNX Runtime's errors share no base class but Exception.
    with blame(source.origin, "cannot be exported", Exception):
        copy = find_smallest(graph, calibration, methods, progress)
        content = graphs.serialise(copy, card)
        content = graphs.convert_to_mobile(content) if "mobile" in methods else content
    refuse_unsafe(str(output), content)
    facts: dict[str, Any] = {"file": str(output), "methods": history["exported as"]}
    for side, model, its_graph in (("source", source, graph), ("export", Model(str(output), content, "cpu"), copy)):
        work = graphs.count_macs(its_graph, calibration.one_face)
        facts[side] = {
            "bytes": len(model.content),
            "multiply_adds": work,
            "milliseconds": calibration.time_model(model),
        }
    facts["difference"] = {"on": calibration.checked_on, **calibration.compare(content).summarise()}
    write_whole(output, content, [*own_files, *data], overwrite=overwrite)
    return facts
