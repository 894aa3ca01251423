"""`mien train look`: the least shading and movement that make a critic take one set's faces for the other's."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.analysis.faceset import Sample
from mien.core.face import LEFT_EYE, RIGHT_EYE
from mien.core.settings import Progress
from mien.datasets import augment
from mien.editing.blend import apply_patch, confine_patch, feather_edge, movable_area
from mien.media.sheet import make_contact_sheet
from mien.training.blocks import to_channels_last
from mien.training.looks.domains import FILE_STEMS, DomainsRecipe
from mien.training.looks.net import SEEN_COLUMNS, SEEN_ROWS, SIZE, Direction, LookCritic, LookNet, Retouch, upsample
from mien.training.optimiser import GanOptimisers, Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Losses, collate, to_patches
from mien.training.settings import LookSettings
from mien.training.warm_start import ModelWeights

PER_SET, FAKE = 8, 2  # the critic's classes are the two sets, and edits
CHEEKS = ((2, 41, 31), (14, 46, 35))  # each lies between the jaw, an eye and the nose
WEIGHTS = {"paint": 2.0, "colour": 400.0, "skin": 250.0, "eyes": 10.0, "stretch": 6.0}
EYE_STIFFNESS = 12  # a stretched iris shows at once
CONVICTION = 1.0  # the sets overlap, and a face that merely could belong to the other would hardly look changed
JITTER = 0.012  # of each entry of the critic's view


def draw_regions(sample: Sample) -> np.ndarray:
    """(3, 32, 32): where pixels may move, the eyes and the cheeks."""
    eyes, cheeks = np.zeros((2, SIZE, SIZE), np.uint8)
    for part, corners in zip((LEFT_EYE, RIGHT_EYE), CHEEKS, strict=True):
        cv2.fillConvexPoly(eyes, cv2.convexHull(sample.landmarks[part].round().astype(np.int32)), 255)
        cv2.circle(cheeks, sample.landmarks[list(corners)].mean(axis=0).round().astype(int).tolist(), 8, 255, -1)
    maps = movable_area(sample.mask / np.float32(255)), eyes / np.float32(255), cheeks / np.float32(255)
    return np.stack([cv2.resize(each, (SIZE // 4, SIZE // 4), interpolation=cv2.INTER_AREA) for each in maps])


def average_within(maps: Tensor, weight: Tensor) -> Tensor:
    return (maps * weight).sum((2, 3)) / (weight.sum((2, 3)) + 1e-3)


def compute_penalties(retouch: Retouch, alpha: Tensor, eyes: Tensor, cheeks: Tensor) -> dict[str, Tensor]:
    """What keeps a face its owner's."""
    gain, bare = retouch.sum_gains(), functional.avg_pool2d(alpha, 4)
    across, down = retouch.find_slopes()
    folds = sum((-0.6 - each).relu().mean() for each in (across[:, 0], down[:, 1]))
    ripples = retouch.shade.diff(dim=2).square().mean() + retouch.shade.diff(dim=3).square().mean()
    stiffness = 1 + functional.max_pool2d(eyes, 3, 1, 1) * EYE_STIFFNESS
    stretch = (across.square() * stiffness[..., 1:]).mean() + (down.square() * stiffness[:, :, 1:]).mean()
    return {
        "paint": gain.square().mean() + ripples * 2 + retouch.crispness.square().mean() / 30,
        "colour": retouch.tint.diff(dim=1).square().mean(),
        "skin": average_within(gain, cheeks).square().mean() + average_within(gain, bare).square().mean() / 4,
        "eyes": average_within(gain.square(), eyes).mean(),
        "stretch": stretch + folds * 4 + retouch.flow.square().mean() / 400,
    }


def critic_class_loss(verdicts: list[Tensor], classes: Tensor) -> Tensor:
    each = [functional.cross_entropy(part, classes[:, None, None].expand(-1, *part.shape[2:])) for part in verdicts]
    return torch.stack(each).mean()


class LookRecipe(DomainsRecipe):
    optimiser: GanOptimisers
    outputs = ("face", "alpha", "detail", "flow")
    batch_size = 2 * PER_SET
    preview_caption = "Faces that were not trained on, each above its result: first from set A, then from set B."

    def __init__(self, settings: LookSettings, progress: Progress) -> None:
        super().__init__(settings, progress)
        self.look, self.critic = LookNet(), LookCritic()
        self.net = to_channels_last(nn.ModuleDict({"look": self.look, "critic": self.critic}))
        self.optimiser = GanOptimisers(
            Optimiser(self.look, 7e-4, 0.05, betas=(0.7, 0.99)), Optimiser(self.critic, 1.5e-3, 0.2, betas=(0.7, 0.99))
        )
        self.emphasis = settings.tuning["emphasis"]
        self.guides: dict[Sample, tuple[np.ndarray, np.ndarray]] = {}

    def make_example(self, sample: Sample, rng: np.random.Generator) -> list[np.ndarray]:
        """The crop, where it may be painted, and its regions; each as (channels, H, W)."""
        if sample not in self.guides:
            alpha = cv2.convertScaleAbs(feather_edge(sample.mask / np.float32(255)), alpha=255)
            self.guides[sample] = alpha, draw_regions(sample)
        alpha, parts = self.guides[sample]
        crop, step = augment.relight(sample.crop, rng, 0.3).transpose(2, 0, 1), rng.choice([-1, 1])
        return [each[..., ::step] for each in (crop, alpha[None], parts)]

    @staticmethod
    def resample(planes: Tensor, flow: Tensor | None = None) -> Tensor:
        """Edits and true faces are each resampled once, so that blur does not give an edit away."""
        view = torch.eye(2, 3) + torch.randn(len(planes), 2, 3) * JITTER
        line = (torch.arange(SIZE) + 0.5) * (2 / SIZE) - 1
        x, y, shift = view[..., None, None].unbind(2)
        grid = x * line[SEEN_COLUMNS] + (y * line[SEEN_ROWS, None] + shift)
        if flow is not None:
            grid = grid + upsample(flow * (2 / SIZE), 4)[..., SEEN_ROWS, SEEN_COLUMNS]
        return functional.grid_sample(planes, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        chosen = [faces[index] for faces in self.faces for index in rng.integers(len(faces), size=PER_SET)]
        planes, alpha, parts = (each.float() for each in collate(self.make_example(sample, rng) for sample in chosen))
        alpha, (free, eyes, cheeks), tone = alpha / 255, parts.split(1, 1), self.look.measure_tone(planes)
        with autocast():
            halves = [self.look(half, direction) for direction, half in enumerate(planes.split(PER_SET))]
        retouch = Retouch(*(torch.cat(pair) for pair in zip(*(vars(half).values() for half in halves), strict=True)))
        edits = self.resample(planes.lerp(retouch.paint(planes)[0], alpha), retouch.flow * free)
        with autocast():
            on_true, on_edits = self.critic(self.resample(planes), tone), self.critic(edits, tone)
        sets = torch.arange(2).repeat_interleave(PER_SET)
        penalties = compute_penalties(retouch, alpha, eyes, cheeks)
        losses = {f"{name} loss": value * WEIGHTS[name] for name, value in penalties.items()}
        losses["look loss"] = critic_class_loss(on_edits, 1 - sets)
        losses["doubt loss"] = critic_class_loss([part[:, :FAKE] for part in on_edits[1:]], 1 - sets) * CONVICTION
        critic_loss = critic_class_loss(on_true, sets) + critic_class_loss(on_edits, torch.full_like(sets, FAKE)) / 2
        self.optimiser.update_both(losses, critic_loss, progress)
        return losses | {"critic loss": critic_loss}

    def edit_held_out(self, direction: int, count: int | None = None) -> np.ndarray:
        samples = self.held_out[direction][:count]
        outputs = self.build_direction(direction)(torch.as_tensor(np.stack([each.crop for each in samples])))
        changes = (
            apply_patch(sample.crop, confine_patch(patch, sample.mask / np.float32(255)))
            for sample, patch in zip(samples, to_patches(outputs), strict=True)
        )
        return np.stack([change.pixels for change in changes]).clip(0, 255).astype(np.uint8)

    def validate(self) -> dict[str, float]:
        scores = {}
        for direction, stem in enumerate(FILE_STEMS):
            planes = torch.as_tensor(self.edit_held_out(direction)).permute(0, 3, 1, 2).float()
            whole = self.critic(planes[..., SEEN_ROWS, SEEN_COLUMNS], self.look.measure_tone(planes))[-1]
            believed = whole[:, :2].argmax(1) != direction
            scores[f"held-out {stem} that its critic believes"] = believed.float().mean().item()
        return scores

    def preview(self) -> np.ndarray:
        rows = []
        for direction, samples in enumerate(self.held_out):
            for row in ([each.crop for each in samples[:10]], list(self.edit_held_out(direction, 10))):
                rows += (row * 10)[:10]
        return make_contact_sheet(rows, 10)

    def build_direction(self, direction: int) -> Direction:
        return Direction(self.look, direction, self.emphasis)

    def start_from(self, weights: ModelWeights) -> None:
        direction = self.choose_direction(weights)
        for name, part in self.look.named_children():
            if isinstance(part, nn.ModuleList):
                weights.load(part[direction], rf"{name}\.\d\.")
            else:
                weights.load(part, rf"{name}\.")
        self.look.head_places.data[direction] = weights.take(*self.look.head_places.shape[1:])
