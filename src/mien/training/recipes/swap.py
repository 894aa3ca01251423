"""`mien train swap`: two people's faces, each drawn from the other's expressions."""

import base64
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.analysis.finder import Finder
from mien.compose.blend import confined, over
from mien.compose.colour import COLOUR_MATCHERS
from mien.errors import NoFaceError
from mien.face import EYES, LEFT_EYE, MOUTH, RIGHT_EYE, Patch, mean_face_framing
from mien.faceset import Sample, by_person, gather_tracks, identity_of, person_in
from mien.geometry import square_crop, warp
from mien.media.sheet import contact_sheet
from mien.model_files.card import Card
from mien.settings import Progress, TrainSettings
from mien.training.losses import structural_difference
from mien.training.nets.swapper import SEEN_SIZE, SIZE, Direction, SwapNet
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Recipe

log = logging.getLogger(__name__)

FRAMING = mean_face_framing(SIZE, 1.25, outline=True)
FRAMES_PER_MINUTE, MOST_FRAMES = 375, 8000  # of each person
READING_SHARE = 0.12  # of the time, at most, for each person
PER_PERSON = 8
SHARPEN = 0.6
PORTRAITS = 4
OFFSET_NOISE, EXTRAS_NOISE = 0.15, 1.0  # pixels; standard deviations
HOLD_OUT_EVERY, REPERTOIRE = 50, 512


def chosen_person(
    source: Path, who: Path | None, finder: Finder, settings: TrainSettings, progress: Progress
) -> list[Sample]:
    wanted = None if who is None else person_in(who, finder)
    count = int(np.clip(settings.minutes * FRAMES_PER_MINUTE, 100, MOST_FRAMES))
    deadline = time.monotonic() + max(settings.minutes * 60 * READING_SHARE, 2)
    people = by_person(gather_tracks(source, finder, FRAMING, progress, count, deadline), finder)
    if wanted is not None:
        people.sort(key=lambda person: -identity_of(person) @ wanted)
        if not finder.embedder.same_person(identity_of(people[0]), wanted):
            raise NoFaceError(source, f"does not show the person in {who}")
    elif len(people) > 1:
        log.warning(
            "%s: shows %d people. The one seen most is learned, as shown in %s; --a-is or --b-is PHOTO picks another",
            *(source, len(people), settings.folder / "previews"),
        )
    return people[0]


def importance(sample: Sample) -> np.ndarray:
    """Where errors count: bare face and a little round it, and most of all the eyes and mouth."""
    features = np.zeros((SIZE, SIZE), np.uint8)
    for part in (LEFT_EYE, RIGHT_EYE, MOUTH):
        hull = cv2.convexHull(sample.landmarks[part].round().astype(np.int32))
        cv2.fillConvexPoly(features, hull, 170)
        cv2.polylines(features, [hull], True, 170, SIZE // 20)
    return cv2.blur(features + cv2.dilate(sample.mask, np.ones((5, 5))) // 3, (5, 5))


def tone_of(sample: Sample) -> np.ndarray:
    return np.array(cv2.mean(sample.crop, sample.mask // 128)[:3]) + 1


class Person:
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = [sample for index, sample in enumerate(samples, 1) if index % HOLD_OUT_EVERY]
        self.held_out = samples[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY][:32] or samples[:8]
        points = np.array([sample.landmarks for sample in self.samples], np.float32)
        # Offsets count from the face with its lips closed, so that closed stays closed however much each person talks.
        opening = (points[:, 65:68, 1] - points[:, 61:64, 1]).mean(axis=1)
        resting = points[opening <= np.quantile(opening, 0.3)].mean(axis=0)
        self.offsets = torch.as_tensor(points - resting).flatten(1)
        # The light is put back when a face is pasted, so the decoder need not learn how it varied.
        self.tone = np.median([tone_of(sample) for sample in self.samples], axis=0)
        layers = np.stack([np.dstack([self.toned(each), each.mask, importance(each)]) for each in self.samples])
        # (N, layer, pixel of a 2x2 block, H, W), as the decoder draws them: losses are several times faster so.
        self.layers = (
            functional.pixel_unshuffle(torch.as_tensor(layers).permute(0, 3, 1, 2), 2).contiguous().unflatten(1, (5, 4))
        )
        # Blinks and wide mouths are rare, and would otherwise hardly be learned.
        oddness = sum(self.oddness(points[:, part]) for part in (EYES, MOUTH))
        self.chances = (1 + oddness) / np.sum(1 + oddness)
        known = np.random.default_rng(0).choice(len(points), min(len(points), REPERTOIRE), False, self.chances)
        self.repertoire = torch.as_tensor(np.stack([self.samples[index].crop for index in known]))

    def toned(self, sample: Sample) -> np.ndarray:
        """What the decoder should draw. It is sharpened, by about as much as drawing and pasting soften it."""
        sharp = cv2.addWeighted(sample.crop, 1 + SHARPEN, cv2.GaussianBlur(sample.crop, (0, 0), 1), -SHARPEN, 0)
        return cv2.transform(sharp, np.diag(self.tone / tone_of(sample)))

    @staticmethod
    def oddness(points: np.ndarray) -> np.ndarray:
        heights = points[..., 1].std(axis=1)
        return (np.square(heights - heights.mean()) / (heights.var() + 1e-3)).clip(0, 24) / 3

    def portraits(self) -> tuple[str, ...]:
        """Typical views, from all over the footage."""
        usual = identity_of(self.samples)
        parts = np.array_split(np.arange(len(self.samples)), min(PORTRAITS, len(self.samples)))
        best = [max((self.samples[index] for index in part), key=lambda each: each.identity @ usual) for part in parts]
        padded = [cv2.copyMakeBorder(each.crop[..., ::-1], 16, 16, 16, 16, cv2.BORDER_REPLICATE) for each in best]
        return tuple(
            base64.b64encode(
                cv2.imencode(".jpg", cv2.resize(each, (96, 96), interpolation=cv2.INTER_AREA))[1].data
            ).decode()
            for each in padded
        )


def disguised(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A little out of place, out of shape and out of tone, as the other person's face will be."""
    centre = (SIZE - 1) / 2 + rng.normal(0, 0.004, 2) * SIZE
    matrix = square_crop(centre, SIZE * math.exp(rng.normal(0, 0.008)), rng.normal(0, 0.008), SEEN_SIZE)
    small: np.ndarray = warp(crop, matrix, (SEEN_SIZE, SEEN_SIZE)).astype(np.float32)
    field = cv2.resize(
        rng.standard_normal((5, 5, 3), np.float32), (SEEN_SIZE, SEEN_SIZE), interpolation=cv2.INTER_CUBIC
    )
    grid = np.indices((SEEN_SIZE, SEEN_SIZE), np.float32)[::-1].transpose(1, 2, 0)
    small = cv2.remap(small, grid + field[..., :2] * 0.5, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return 255 * cv2.pow(small / 255, math.exp(rng.normal(0, 0.15))) * (1 + field[..., 2:] * 0.04)


class SwapRecipe(Recipe):
    batch_size = 2 * PER_PERSON
    preview_caption = "Frames that were not trained on, each above its swap: first person A, then person B."
    net: SwapNet

    def __init__(self, sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> None:
        finder = Finder()
        self.people = [
            Person(chosen_person(source, who, finder, settings, progress))
            for source, who in zip(sources, settings.who or (None, None), strict=True)
        ]
        self.net = SwapNet().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        with torch.no_grad():
            for person, decoder in zip(self.people, self.net.decoders, strict=True):
                mean = person.layers[:256, :4].float().mean(0) / 255
                mean[3] = mean[3] * 2 - 1
                decoder.still.copy_(mean.flatten(0, 1))  # type: ignore[operator,union-attr]
                decoder.head.weight.mul_(0.1)  # type: ignore[operator,union-attr]
                decoder.head.bias.zero_()  # type: ignore[operator,union-attr]
        self.optimiser = Optimiser(self.net, rate=3e-3)

    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        picks = [(person, rng.choice(len(person.samples), PER_PERSON, p=person.chances)) for person in self.people]
        seen = np.stack([disguised(person.samples[index].crop, rng) for person, chosen in picks for index in chosen])
        drawn, offsets = [], []
        with autocast():
            codes = self.net.encoder(torch.as_tensor(seen).permute(0, 3, 1, 2)).split(PER_PERSON)
            for code, reader, decoder in zip(codes, self.net.readers, self.net.decoders, strict=True):
                moved, extras = reader(code)
                offsets.append(moved)
                # Noise drowns whatever faint signals mean something for one person only.
                shaken = moved.detach() + torch.randn_like(moved) * OFFSET_NOISE
                drawn.append(decoder(shaken, extras + torch.randn_like(extras) * EXTRAS_NOISE))
        face, logit = torch.cat(drawn).unflatten(1, (4, 4)).split([3, 1], 1)
        layers = torch.cat([person.layers[chosen] for person, chosen in picks]).float() * (1 / 255)
        true, mask, weight = layers.split([3, 1, 1], 1)
        weight = weight / weight.mean().clamp(min=1e-3)
        true_offsets = torch.cat([person.offsets[chosen] for person, chosen in picks])
        losses = {
            "pixel loss": ((face - true).abs().sum(1, keepdim=True) * weight).mean() * 3,
            "structure loss": structural_difference(face.mean(1), true.mean(1), weight[:, 0, :1]) * 2,
            "mask loss": functional.binary_cross_entropy_with_logits(logit * 4, mask) * 0.5,
            "shape loss": functional.smooth_l1_loss(torch.cat(offsets), true_offsets, beta=0.5) * 2,
        }
        self.optimiser.update(torch.stack(list(losses.values())).sum(), progress)
        return losses

    def direction(self, source: int, target: int) -> Direction:
        return Direction(self.net.eval(), source, target, None if source == target else self.people[target].repertoire)

    def drawn(self, samples: list[Sample], source: int, target: int) -> list[Patch]:
        faces, alphas = self.direction(source, target)(torch.as_tensor(np.stack([each.crop for each in samples])))
        return [
            Patch(*pair) for pair in zip(faces.contiguous().numpy(force=True), alphas.numpy(force=True), strict=True)
        ]

    def validate(self) -> dict[str, float]:
        errors = [
            np.average(np.abs(patch.pixels - person.toned(sample)).mean(axis=2), weights=sample.mask + 1e-3)
            for index, person in enumerate(self.people)
            for sample, patch in zip(person.held_out, self.drawn(person.held_out, index, index), strict=True)
        ]
        return {"held-out error, levels of 255": float(np.mean(errors))}

    def preview(self) -> np.ndarray:
        tiles = []
        for index, person in enumerate(self.people):
            samples = [person.held_out[at] for at in np.linspace(0, len(person.held_out) - 1, 8).astype(int)]
            tiles += [sample.crop for sample in samples]
            for sample, patch in zip(samples, self.drawn(samples, index, 1 - index), strict=True):
                patch = confined(patch, sample.mask / np.float32(255))
                lit = Patch(COLOUR_MATCHERS["light"](patch, sample.crop), patch.alpha)
                tiles.append(over(lit, sample.crop).clip(0, 255).astype(np.uint8))
        return contact_sheet(tiles, 8)

    def exports(self) -> dict[str, Export]:
        exports = {}
        for index, (source, target) in enumerate((("a", "b"), ("b", "a"))):
            card = Card(
                task="swap",
                name=f"{source}-to-{target}",
                description=f"Gives person {source.upper()} the face of person {target.upper()}",
                data="{} faces of person A and {} of person B".format(*(len(person.samples) for person in self.people)),
                licence="That of the footage, and of the two people in it",
                size=SIZE,
                anchors=FRAMING.anchors,
                subject=self.people[index].portraits(),
            )
            exports[f"{card.name}.onnx"] = Export(self.direction(index, 1 - index), ("face", "alpha"), card)
        return exports
