"""`--arch lean`: a small encoder, and a decoder for each person, learned from nothing but their footage."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.core.geometry import square_crop, warp
from mien.datasets.augment import wobble
from mien.datasets.person import PersonDataset
from mien.training.blocks import to_channels_last
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.settings import SwapSettings
from mien.training.swap.lean_net import SEEN_SIZE, SIZE, Direction, SwapNet
from mien.training.swap.recipe import Batch, Reconstruction, SwapRecipe
from mien.training.warm_start import ModelWeights

SHARPEN = 0.6  # about as much as drawing and pasting soften a face
OFFSET_NOISE, EXTRAS_NOISE = 0.15, 1.0  # pixels; standard deviations
KNOWN_POSES = 512


def disguise(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A little out of place, out of shape and out of tone, as the other person's face will be."""
    centre = (SIZE - 1) / 2 + rng.normal(0, 0.004, 2) * SIZE
    matrix = square_crop(centre, SIZE * math.exp(rng.normal(0, 0.008)), rng.normal(0, 0.008), SEEN_SIZE)
    small = wobble(warp(crop, matrix, (SEEN_SIZE, SEEN_SIZE)).astype(np.float32), rng, 0.5)
    light = cv2.resize(rng.standard_normal((5, 5), np.float32), small.shape[:2], interpolation=cv2.INTER_CUBIC)
    return 255 * cv2.pow(small / 255, math.exp(rng.normal(0, 0.15))) * (1 + light[..., None] * 0.04)


def even_tone(person: PersonDataset, picks: np.ndarray) -> Tensor:
    """What the decoder should draw. Pasting puts the light back, so it need not learn how that varied."""
    faces = []
    for crop, tone in zip(person.crops[picks], person.tones[picks], strict=True):
        sharp = cv2.addWeighted(crop, 1 + SHARPEN, cv2.GaussianBlur(crop, (0, 0), 1), -SHARPEN, 0)
        faces.append(cv2.transform(sharp, np.diag(person.tone / tone)))
    return torch.as_tensor(np.stack(faces)).permute(0, 3, 1, 2).contiguous() / 255


class LeanRecipe(SwapRecipe):
    net: SwapNet

    def build(self, settings: SwapSettings) -> None:
        self.net = to_channels_last(SwapNet())
        with torch.no_grad():
            for person, decoder in zip(self.people, self.net.decoders, strict=True):
                first = np.arange(len(person.crops))[:256]
                mean = torch.cat([even_tone(person, first), torch.as_tensor(person.masks[first, :1]) / 127.5 - 1], 1)
                decoder.still.copy_(functional.pixel_unshuffle(mean.mean(0), 2))  # type: ignore[operator,union-attr]
                decoder.head.weight.mul_(0.1)  # type: ignore[operator,union-attr]
                decoder.head.bias.zero_()  # type: ignore[operator,union-attr]
        self.optimiser = Optimiser(self.net, rate=3e-3)

    def reconstruct(self, batch: Batch, rng: np.random.Generator) -> Reconstruction:
        picks = list(zip(self.people, batch.picks, strict=True))
        seen = np.stack([disguise(crop, rng) for person, own in picks for crop in person.crops[own]])
        drawn, offsets = [], []
        with autocast():
            codes = self.net.encoder(torch.as_tensor(seen).permute(0, 3, 1, 2)).chunk(2)
            for code, reader, decoder in zip(codes, self.net.readers, self.net.decoders, strict=True):
                moved, extras = reader(code)
                offsets.append(moved)
                # Noise drowns whatever faint signals mean something for one person only.
                shaken = moved.detach() + torch.randn_like(moved) * OFFSET_NOISE
                drawn.append(decoder(shaken, extras + torch.randn_like(extras) * EXTRAS_NOISE))
        face, logit = functional.pixel_shuffle(torch.cat(drawn), 2).split([3, 1], 1)
        # Offsets count from the face with its lips closed, so that closed stays closed however much each person talks.
        true_offsets = torch.as_tensor(np.concatenate([person.points[own] - person.resting for person, own in picks]))
        losses = {
            "mask loss": functional.binary_cross_entropy_with_logits(logit * 4, batch.mask) * 0.5,
            "shape loss": functional.smooth_l1_loss(torch.cat(offsets), true_offsets.flatten(1), beta=0.5) * 2,
        }
        return Reconstruction(face, torch.cat([even_tone(*each) for each in picks]), losses)

    def swap(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        with autocast():
            return Direction(self.net, source, target)(planes.permute(0, 2, 3, 1), points)[0].permute(0, 3, 1, 2)

    def load_direction(self, weights: ModelWeights, source: int, target: int) -> None:
        weights.load(Direction(self.net, source, target))

    def build_direction(self, source: int, target: int) -> Direction:
        person = self.people[target]
        count = len(person.crops)
        known = np.random.default_rng(0).choice(count, min(count, KNOWN_POSES), False, person.chances)
        return Direction(self.net, source, target, None if source == target else torch.as_tensor(person.crops[known]))
