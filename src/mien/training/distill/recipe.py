"""`mien train distill`: a lean student learns to give what a look, a swap or an upscaler gives."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import SHORTEST, hold_out_few, read_faces, read_sharp_pictures
from mien.editing.edits import EDIT_TASKS, Edit
from mien.editing.upscaler import NETWORK_SCALE, Upscaler
from mien.errors import FileError
from mien.exporting.difference import PICTURES, Answer, Difference, composite, resize, to_decibels
from mien.exporting.examples import Example, make_feed, run_example
from mien.exporting.graphs import count_macs, parse_graph
from mien.media.sheet import make_contact_sheet
from mien.model_files.store import load_model
from mien.training.blocks import to_channels_last
from mien.training.distill.nets import PORTRAIT_PACE, SIZE_STEP, FaceStudent, PortraitStudent, UpscalerStudent
from mien.training.export import export_onnx
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, Recipe
from mien.training.repair.recipe import crop_randomly
from mien.training.settings import DistillSettings
from mien.training.warm_start import ModelWeights

log = logging.getLogger(__name__)

SCALES, LEAST_SAVING = (1.0, 0.75, 0.5, 0.35, 0.25), 3  # the widest student that saves so many times the work
TEACHER_SHARE = 0.3  # of the time; each answer is kept, and learned from many times
MOST_KEPT_BYTES = 2**30
VARIED_SHARE, VARIATION = 0.5, 0.6
# Roughly how many levels of the picture one unit of each output is worth.
LEVELS = {"face": 1, "enlarged": 1, "alpha": 40, "detail": 10, "flow": 8, "fine": 100}
NO_POINTS = np.zeros((68, 2))

Student = FaceStudent | UpscalerStudent


def sample_patch(picture: np.ndarray, rng: np.random.Generator) -> Example:
    """What an upscaler is given: a sharp picture, or a worn one."""
    part, side = crop_randomly(picture, SHORTEST, rng), SHORTEST // NETWORK_SCALE
    if rng.random() < VARIED_SHARE:
        return Example(augment.simulate_camera(part, rng, side, 2.5), NO_POINTS)
    return Example(augment.bicubic(part, (side, side)), NO_POINTS)


def maybe_vary(face: Example, rng: np.random.Generator) -> Example:
    return face.vary(rng, VARIATION) if rng.random() < VARIED_SHARE else face


class DistillRecipe(Recipe):
    batch_size = 8
    preview_caption = "Held-out pictures: given, by the teacher and by the student, from top to bottom."
    net: Student
    draw: Callable[[np.random.Generator], Example]

    def __init__(self, settings: DistillSettings, progress: Progress) -> None:
        width = settings.tuning["width"]
        self.teacher = load_model(settings.teacher, *EDIT_TASKS, "upscaler", device=settings.device)
        graph, self.enlarges = parse_graph(self.teacher), self.teacher.card.task == "upscaler"
        (self.read_pictures if self.enlarges else self.read_faces)(settings, progress)
        self.expected = [run_example(self.teacher, example) for example in self.held_out]
        one = make_feed(self.teacher, self.held_out[:1])
        teacher_work = count_macs(graph, one)
        for scale in [width] if width else SCALES:
            self.net = self.build_student(scale)
            work = count_macs(onnx.load_from_string(export_onnx(self.export()["model.onnx"])), one)
            if work * LEAST_SAVING <= teacher_work:
                break
        if work >= teacher_work:
            raise FileError(self.teacher.origin, "needs less work than its student would, so there is nothing to gain")
        self.saving = teacher_work / work
        log.info("the student needs %.1f times fewer multiply-adds than its teacher", self.saving)
        to_channels_last(self.net.train())
        self.remember_teacher(settings.folder)
        self.optimiser = Optimiser(self.net, 4e-3, 0.02)
        lesson_bytes = sum(each.nbytes for each in self.ask_teacher(self.held_out[0]).values())
        self.lessons: deque[dict[str, np.ndarray]] = deque(maxlen=max(MOST_KEPT_BYTES // lesson_bytes, self.batch_size))
        self.teacher_credit = 0.0  # seconds

    def read_pictures(self, settings: DistillSettings, progress: Progress) -> None:
        Upscaler(settings.teacher, NETWORK_SCALE)  # refuses one that does not do as its card says
        pictures, held_out = hold_out_few(read_sharp_pictures(settings.sources, settings.minutes, progress))
        self.draw = lambda rng: sample_patch(pictures[rng.integers(len(pictures))], rng)
        self.held_out = [sample_patch(each, np.random.default_rng(number)) for number, each in enumerate(held_out)]
        self.data = f"{len(pictures)} photos"

    def read_faces(self, settings: DistillSettings, progress: Progress) -> None:
        framing = Edit(self.teacher).framing
        if framing.size % SIZE_STEP:
            raise FileError(self.teacher.origin, f"takes faces of {framing.size} px, not a multiple of {SIZE_STEP}")
        found = read_faces(settings.sources, framing, settings.minutes, progress)
        faces, self.held_out = hold_out_few([Example(face.crop, face.landmarks) for each in found for face in each])
        self.draw = lambda rng: maybe_vary(faces[rng.integers(len(faces))], rng)
        self.data = f"{len(faces)} faces"

    def build_student(self, scale: float) -> Student:
        if self.enlarges:
            return UpscalerStudent(scale)
        shapes = {name: each.shape for name, each in self.expected[0].items()}
        if (points := self.make_inputs(self.held_out).get("points")) is None:
            return FaceStudent(scale, {name: shape for name, shape in shapes.items() if name != "fine"})
        return PortraitStudent(scale, shapes, points.mean(0))

    def start_from(self, weights: ModelWeights) -> None:
        if isinstance(self.net, FaceStudent):
            weights.named["places"] = weights.take(*self.net.places.shape)
        if isinstance(self.net, PortraitStudent):
            weights.named["portrait"] = weights.take(*self.net.portrait.shape) / PORTRAIT_PACE
        weights.load(self.net)

    def remember_teacher(self, folder: Path) -> None:
        """In the checkpoint, so that a run cannot be resumed under another."""
        digest = list(bytes.fromhex(self.teacher.digest))

        def check(net: Student, weights: dict[str, Tensor], *_: object) -> None:
            if weights["teacher"].tolist() != digest:
                raise FileError(folder, "holds a student of another teacher; choose another folder")

        self.net.register_buffer("teacher", torch.tensor(digest))
        self.net.register_load_state_dict_pre_hook(check)

    def make_inputs(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        return {name: torch.as_tensor(each) for name, each in make_feed(self.teacher, examples).items()}

    def ask_teacher(self, example: Example) -> dict[str, np.ndarray]:
        answer = {name: each.astype(np.float16) for name, each in run_example(self.teacher, example).items()}
        answer = {"enlarged": next(iter(answer.values()))} if self.enlarges else answer
        return {"crop": example.crop, "points": example.points, **answer}

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        began = time.monotonic()
        while time.monotonic() - began < self.teacher_credit or len(self.lessons) < self.batch_size:
            self.lessons.append(self.ask_teacher(self.draw(rng)))
        taught = time.monotonic()
        chosen = [self.lessons[index] for index in rng.integers(len(self.lessons), size=self.batch_size)]
        given = self.make_inputs([Example(each["crop"], each["points"]) for each in chosen])
        with autocast():
            answers = self.net.predict(*given.values())
        true = {name: torch.as_tensor(np.stack([each[name] for each in chosen])).float() for name in answers}
        errors = {name: (answers[name] - true[name]).square() for name in answers}
        if "alpha" in true:  # what is not painted hardly matters
            errors["face"] = errors["face"] * (true["alpha"][..., None].clamp(0, 1) + 0.02)
        # The root of each picture's error, so that hard pictures do not drown the easy ones.
        losses = {
            f"{name} loss": (each.flatten(1).mean(1) * LEVELS[name] ** 2 + 0.01).sqrt().mean() / 64
            for name, each in errors.items()
        }
        self.optimiser.update(losses, progress)
        self.teacher_credit += (time.monotonic() - began) * TEACHER_SHARE - (taught - began)
        return losses

    def predict(self, examples: Sequence[Example]) -> list[Answer]:
        batches = (self.net.predict(*self.make_inputs([example]).values()) for example in examples)
        return [{name: each[0].numpy(force=True) for name, each in batch.items()} for batch in batches]

    def validate(self) -> dict[str, float]:
        difference = Difference.between(PICTURES, self.held_out, self.expected, self.predict(self.held_out))
        return {
            "held-out dB from the teacher": to_decibels(difference.overall),
            "times fewer multiply-adds": self.saving,
        }

    def preview(self) -> np.ndarray:
        examples = self.held_out[:8]
        rows = [example.crop for example in examples]
        for answers in (self.expected, self.predict(examples)):
            rows += [composite(example.crop, answer) for example, answer in zip(examples, answers, strict=False)]
        side = max(len(examples[0].crop), SHORTEST)
        return make_contact_sheet([resize(each, side).clip(0, 255).astype(np.uint8) for each in rows], len(examples))

    def export(self) -> dict[str, Export]:
        own = self.teacher.card
        card = replace(
            own,
            arch="",
            scores={},
            training={},
            data=f"{self.data}, as changed by {self.teacher.citation}, which learned from: {own.data}",
            licence=f"That of its own pictures, and its teacher's: {own.licence}",
            defaults=own.defaults | ({"reach": UpscalerStudent.reach} if self.enlarges else {}),
        )
        others = {name: each for name, each in self.make_inputs(self.held_out[:1] * 2).items() if name != "pixels"}
        outputs = tuple(self.net.shapes) if isinstance(self.net, FaceStudent) else ("enlarged",)
        return {"model.onnx": Export(self.net, outputs, card, others)}
