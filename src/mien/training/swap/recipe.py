"""`mien train swap`: two people's faces, each to be drawn with another's expressions."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import Sample
from mien.core.face import Patch
from mien.core.settings import Progress, TrainSettings
from mien.datasets.person import Sitter, chosen_person, swap_framing
from mien.media.sheet import contact_sheet
from mien.model_files.card import Card
from mien.training.processor import on_gpu
from mien.training.recipe import Export, Recipe
from mien.training.swap.advice import ERROR, missing_footage, worth_of_time
from mien.training.swap.finetune import Tailored
from mien.training.swap.lean import Lean
from mien.training.swap.losses import cycle_loss, masked, style_loss
from mien.training.swap.method import OUTPUTS, Batch, Method
from mien.training.swap.original import Original
from mien.training.swap.original_net import SIZE as ORIGINAL_SIZE
from mien.training.swap.scores import Swap, results_of, swap_scores, views_of

METHODS: dict[str, Callable[[list[Sitter], TrainSettings], Method]] = {
    "": Tailored,
    "lean": Lean,
    "original": Original,
    "original-lowmem": Original,
}
SHOWN, MOST_SCORED = 8, 64


def spread(samples: list[Sample], count: int) -> list[Sample]:
    return [samples[index] for index in np.linspace(0, len(samples) - 1, count).astype(int)]


def swap_of(direction: nn.Module) -> Swap:
    @torch.no_grad()
    def swap(crops: np.ndarray, points: np.ndarray) -> list[Patch]:
        outputs = direction.eval()(torch.as_tensor(crops), torch.as_tensor(points).float())
        return [
            Patch(*layers) for layers in zip(*(each.contiguous().numpy(force=True) for each in outputs), strict=True)
        ]

    return swap


class SwapRecipe(Recipe):
    preview_caption = "Frames that were not trained on, each above its swap: first person A, then person B."
    names: tuple[str, ...] = ("A", "B")

    def __init__(self, sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> None:
        self.analyser, self.tuning = FaceAnalyser(), settings.tuning
        self.framing = swap_framing(ORIGINAL_SIZE if settings.arch.startswith("original") else settings.size)
        self.people = [
            Sitter(
                source, chosen_person(source, who, self.framing.size, self.analyser, settings, progress), self.analyser
            )
            for source, who in zip(sources, settings.who or [None] * len(sources), strict=True)
        ]
        self.method = METHODS[settings.arch](self.people, settings)
        self.batch_size = 64 if on_gpu() else self.method.batch_size
        self.net, self.optimiser, self.total_steps = self.method.net, self.method.optimiser, self.method.total_steps
        self.closing_seconds = self.method.closing_seconds * len(sources) + 1
        self.pairs = [(source, len(sources) - 1 - source) for source in range(len(sources))]

    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        count, tuning = self.batch_size // len(self.people), self.tuning
        batch = Batch.of(self.people, [rng.choice(len(one.samples), count, p=one.chances) for one in self.people])
        attempt = self.method.attempt(batch, rng)
        drawn, true = (masked(each, batch.mask, tuning["masked"]) for each in (attempt.drawn, attempt.true))
        losses = self.method.compared(drawn, true, batch.weight) | attempt.losses
        if tuning.get("style"):
            losses["style loss"] = (
                style_loss(drawn, true, tuning["style-blur"], int(tuning["style-window"])) * tuning["style"]
            )
        if tuning.get("cycle"):
            trip = (masked(each / 255, batch.mask, tuning["masked"]) for each in (self.returned(batch), batch.planes))
            losses["cycle loss"] = cycle_loss(*trip) * tuning["cycle"]
        self.optimiser.update(torch.stack(list(losses.values())).sum(), progress)
        return losses

    def returned(self, batch: Batch) -> Tensor:
        """Each face after it has been the other person's."""
        faces = []
        for (own, other), planes, points, mask in zip(
            self.pairs, batch.planes.chunk(2), batch.points.chunk(2), batch.mask.chunk(2), strict=True
        ):
            there = planes.lerp(self.method.swapped(planes, points, own, other).float(), mask)
            faces.append(self.method.swapped(there, points, other, own))
        return torch.cat(faces)

    def validate(self) -> dict[str, float]:
        errors = []
        for who, person in enumerate(self.people):
            samples = spread(person.held_out, SHOWN)
            for sample, result in zip(
                samples, results_of(swap_of(self.method.direction(who, who)), samples), strict=True
            ):
                errors.append(np.average(np.abs(result - sample.crop.astype(int)).mean(2), weights=sample.mask + 1e-3))
        return {ERROR: float(np.mean(errors))}

    def preview(self) -> np.ndarray:
        tiles = []
        for source, target in self.pairs:
            samples = spread(self.people[source].held_out, SHOWN)
            tiles += [each.crop for each in samples] + results_of(
                swap_of(self.method.direction(source, target)), samples
            )
        return contact_sheet(tiles, SHOWN)

    def advice(self, history: list[dict[str, float]], steps: int) -> list[str]:
        gaps = [missing_footage(f"Person {name}", one) for name, one in zip(self.names, self.people, strict=True)]
        return [line for lines in gaps for line in lines] + [
            worth_of_time(self.people, history, steps >= self.total_steps)
        ]

    def export(self, source: int, target: int, name: str, description: str) -> Export:
        self.net.eval()
        direction, samples = self.method.finished(source, target), self.people[source].held_out[:MOST_SCORED]
        scores = swap_scores(swap_of(direction), samples, views_of(self.people[target].samples), self.analyser)
        counts = [f"{one.count} faces of person {who}" for who, one in zip(self.names, self.people, strict=True)]
        card = Card(
            task="swap",
            name=name,
            description=description,
            data=" and ".join(counts),
            licence="That of the footage, and of the people in it" + self.method.terms,
            size=self.framing.size,
            anchors=self.framing.anchors,
            defaults=self.method.defaults(target) | ({"anyone": 1} if source == target else {}),
            scores=scores,
            subject=() if source == target else self.people[source].portraits(),
            likeness=self.people[target].portraits(),
        )
        crops, points = (
            torch.as_tensor(each[[0, 0]]) for each in (self.people[source].crops, self.people[source].points)
        )
        with torch.no_grad():
            return Export(direction, OUTPUTS[: len(direction.eval()(crops, points))], card, {"points": points})

    def exports(self) -> dict[str, Export]:
        return {
            "a-to-b.onnx": self.export(0, 1, "a-to-b", "Gives person A the face of person B"),
            "b-to-a.onnx": self.export(1, 0, "b-to-a", "Gives person B the face of person A"),
        }
