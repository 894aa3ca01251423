"""`mien train swap`: two people's faces, each to be drawn with another's expressions."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.card_portraits import identify_portraits
from mien.analysis.faceset import Sample
from mien.core.face import Patch
from mien.core.settings import Progress
from mien.datasets.person import PersonDataset, choose_person, make_framing
from mien.errors import FileError
from mien.evaluation.advice import ERROR, advise_on_footage, advise_on_time
from mien.evaluation.swaps import Swap, pick_views, run_swap, score_samples
from mien.media.sheet import make_contact_sheet
from mien.model_files.card import Card
from mien.training.losses import ssim_loss
from mien.training.processor import on_gpu
from mien.training.recipe import Export, Losses, Recipe, collate, to_patches
from mien.training.settings import SwapSettings
from mien.training.swap.losses import apply_mask, cycle_loss, style_loss
from mien.training.warm_start import ModelWeights

OUTPUTS = ("face", "alpha", "detail", "flow", "fine")
SHOWN, MOST_SCORED = 8, 64


@dataclass(frozen=True)
class Batch:
    """As many faces of each person, one person after the other."""

    picks: list[np.ndarray]  # indices into each person's samples
    planes: Tensor  # (N, 3, size, size), 0 to 255
    points: Tensor  # (N, 68, 2), in the crop's pixels
    mask: Tensor  # (N, 1, size, size), 0 to 1
    weight: Tensor  # the same, greater on eyes and mouth

    @classmethod
    def of(cls, people: list[PersonDataset], picks: list[np.ndarray]) -> "Batch":
        crops, points, masks = collate(
            (one.crops[at], one.points[at], one.masks[at]) for one, own in zip(people, picks, strict=True) for at in own
        )
        return cls(picks, crops.permute(0, 3, 1, 2).contiguous().float(), points, *(masks * (1 / 255)).split(1, 1))


@dataclass(frozen=True)
class Reconstruction:
    """Each face of a batch as its own person's side of the network draws it, and as it should."""

    drawn: Tensor  # (N, 3, size, size), 0 to 1
    true: Tensor
    losses: Losses = field(default_factory=dict)  # those that only this network has


def pick_evenly(samples: list[Sample], count: int) -> list[Sample]:
    return [samples[index] for index in np.linspace(0, len(samples) - 1, count).astype(int)]


def wrap_swap(direction: nn.Module) -> Swap:
    @torch.no_grad()
    def swap(crops: np.ndarray, points: np.ndarray) -> list[Patch]:
        return to_patches(direction.eval()(torch.as_tensor(crops), torch.as_tensor(points).float()))

    return swap


class SwapRecipe(Recipe):
    """What every swap network shares, so that each loss works with all. Of one person it makes a face for anyone."""

    preview_caption = "Frames, held out where there were enough, each above what the model draws on it."
    batch_size = 16  # on a processor
    export_seconds = 2.0  # for each model file
    crop_size: int | None = None  # where the network fixes it
    terms = ""  # for the card, beyond those of the footage

    def __init__(self, settings: SwapSettings, progress: Progress) -> None:
        self.analyser, self.tuning, count = FaceAnalyser(), settings.tuning, len(settings.sources)
        self.framing, self.people = make_framing(self.crop_size or settings.size), list[PersonDataset]()
        for source, who in zip(settings.sources, settings.who or [None] * count, strict=True):
            photo = Path(who) if who else None
            samples = choose_person(source, photo, self.framing.size, self.analyser, settings.minutes, progress)
            self.people.append(PersonDataset(source, samples, self.analyser))
        self.names, self.pairs = "AB"[-count:], [(source, count - 1 - source) for source in range(count)]
        self.closing_seconds = self.export_seconds * count + 1
        self.build(settings)
        if on_gpu():
            self.batch_size = 64

    @abstractmethod
    def build(self, settings: SwapSettings) -> None:
        """Make `net` and `optimiser`, for `people`."""

    @abstractmethod
    def reconstruct(self, batch: Batch, rng: np.random.Generator) -> Reconstruction: ...

    @abstractmethod
    def swap(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        """(N, 3, size, size) values of 0 to 255, with the `target` person's face, in a form that has gradients."""

    @abstractmethod
    def build_direction(self, source: int, target: int) -> nn.Module:
        """From `pixels` and `points` to the first few of OUTPUTS."""

    @abstractmethod
    def load_direction(self, weights: ModelWeights, source: int, target: int) -> None: ...

    def finish_direction(self, source: int, target: int) -> nn.Module:
        """As `build_direction`, for the model file."""
        return self.build_direction(source, target)

    def choose_defaults(self, target: int) -> dict[str, float]:
        return {}

    def compare(self, drawn: Tensor, true: Tensor, weight: Tensor) -> Losses:
        return {
            "pixel loss": ((drawn - true).abs().sum(1, keepdim=True) * weight).mean() * 10,
            "structure loss": ssim_loss(drawn, true, weight) * 6,
        }

    def start_from(self, weights: ModelWeights) -> None:
        """An earlier swap goes on as the direction that draws the same person."""
        card, origin = weights.model.card, weights.model.origin
        source, target = self.pairs[-1 if card.name == "b-to-a" else 0]
        if (drawn := identify_portraits(card.likeness, origin, self.analyser)) is not None:
            source, target = max(self.pairs, key=lambda pair: self.people[pair[1]].identity @ drawn)
            if not self.analyser.embedder.same_person(self.people[target].identity, drawn):
                raise FileError(origin, "draws someone other than the people in this footage")
        if card.size != self.framing.size:
            raise weights.refuse()
        self.load_direction(weights, source, target)

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        count, tuning = self.batch_size // len(self.people), self.tuning
        batch = Batch.of(self.people, [rng.choice(len(one.samples), count, p=one.chances) for one in self.people])
        result = self.reconstruct(batch, rng)
        drawn, true = (apply_mask(each, batch.mask, tuning["masked"]) for each in (result.drawn, result.true))
        losses = self.compare(drawn, true, batch.weight) | result.losses
        if tuning.get("style"):
            blur, window = tuning["style-blur"], int(tuning["style-window"])
            losses["style loss"] = style_loss(drawn, true, blur, window) * tuning["style"]
        if tuning.get("cycle"):
            trip = (apply_mask(each / 255, batch.mask, tuning["masked"]) for each in (self.cycle(batch), batch.planes))
            losses["cycle loss"] = cycle_loss(*trip) * tuning["cycle"]
        self.optimiser.update(losses, progress)
        return losses

    def cycle(self, batch: Batch) -> Tensor:
        """Each face after it has been the other person's."""
        faces = []
        halves = (each.chunk(2) for each in (batch.planes, batch.points, batch.mask))
        for (own, other), planes, points, mask in zip(self.pairs, *halves, strict=True):
            there = planes.lerp(self.swap(planes, points, own, other).float(), mask)
            faces.append(self.swap(there, points, other, own))
        return torch.cat(faces)

    def validate(self) -> dict[str, float]:
        errors = []
        for who, person in enumerate(self.people):
            samples = pick_evenly(person.held_out, SHOWN)
            results = run_swap(wrap_swap(self.build_direction(who, who)), samples)
            for sample, result in zip(samples, results, strict=True):
                errors.append(np.average(np.abs(result - sample.crop.astype(int)).mean(2), weights=sample.mask + 1e-3))
        return {ERROR: float(np.mean(errors))}

    def preview(self) -> np.ndarray:
        tiles = []
        for source, target in self.pairs:
            samples = pick_evenly(self.people[source].held_out, SHOWN)
            tiles += [each.crop for each in samples]
            tiles += run_swap(wrap_swap(self.build_direction(source, target)), samples)
        return make_contact_sheet(tiles, SHOWN)

    def advise(self, history: list[dict[str, float]], steps: int) -> list[str]:
        gaps = [advise_on_footage(f"Person {name}", one) for name, one in zip(self.names, self.people, strict=True)]
        time = advise_on_time(self.people, history, steps >= self.total_steps)
        return [*(line for lines in gaps for line in lines), time]

    def export_direction(self, source: int, target: int, name: str, description: str) -> Export:
        self.net.eval()
        direction, samples = self.finish_direction(source, target), self.people[source].held_out[:MOST_SCORED]
        scores = score_samples(wrap_swap(direction), samples, pick_views(self.people[target].samples), self.analyser)
        counts = [f"{one.count} faces of person {who}" for who, one in zip(self.names, self.people, strict=True)]
        card = Card(
            task="swap",
            name=name,
            description=description,
            data=" and ".join(counts),
            licence="That of the footage, and of the people in it" + self.terms,
            size=self.framing.size,
            anchors=self.framing.anchors,
            defaults=self.choose_defaults(target) | ({"anyone": 1} if source == target else {}),
            scores=scores,
            subject=() if source == target else self.people[source].encode_portraits(),
            likeness=self.people[target].encode_portraits(),
        )
        crops, points = collate([(self.people[source].crops[0], self.people[source].points[0])] * 2)
        with torch.no_grad():
            return Export(direction, OUTPUTS[: len(direction.eval()(crops, points))], card, {"points": points})

    def export(self) -> dict[str, Export]:
        if len(self.people) == 1:
            return {"model.onnx": self.export_direction(0, 0, "face", "Gives anyone the face of person B")}
        return {
            "a-to-b.onnx": self.export_direction(0, 1, "a-to-b", "Gives person A the face of person B"),
            "b-to-a.onnx": self.export_direction(1, 0, "b-to-a", "Gives person B the face of person A"),
        }
