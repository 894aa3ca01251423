"""One person's faces, gathered for a swap."""

import base64
import logging
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import Sample, average_identity, gather_tracks, group_by_person, identify_photo
from mien.core.face import EYES, LEFT_EYE, MIRRORED, MOUTH, RIGHT_EYE, Framing, frame_mean_face
from mien.core.settings import Progress, no_progress
from mien.errors import NoFaceError

log = logging.getLogger(__name__)

FRAMES_PER_MINUTE, MOST_PIXELS = 375, 8000 * 128**2  # of each person
READING_SHARE = 0.12  # of the time, at most, for each person
PORTRAITS, UNSEEN_DEGREES = 4, 14
FEWEST_TO_SPARE, HELD_OUT_SHARE, LONGEST_HELD_OUT = 40, 0.06, 32
CLOSE_UP_FRAMES, CLOSE_UP_SECONDS = 24, 2


def make_framing(size: int) -> Framing:
    return frame_mean_face(size, 1.25, outline=True)


def choose_person(
    source: Path, who: Path | None, size: int, analyser: FaceAnalyser, minutes: float, progress: Progress
) -> list[Sample]:
    wanted = None if who is None else identify_photo(who, analyser)
    count = int(np.clip(minutes * FRAMES_PER_MINUTE, 100, MOST_PIXELS // max(size, 128) ** 2))
    deadline = time.monotonic() + max(minutes * 60 * READING_SHARE, 2)
    people = group_by_person(gather_tracks(source, analyser, make_framing(size), progress, count, deadline), analyser)
    if wanted is not None:
        people.sort(key=lambda person: -average_identity(person) @ wanted)
        if not analyser.embedder.same_person(average_identity(people[0]), wanted):
            raise NoFaceError(source, f"does not show the person in {who}")
    elif len(people) > 1:
        advice = "The one seen most is learned, as the previews show; --a-is or --b-is PHOTO picks another"
        log.warning("%s: shows %d people. %s", source, len(people), advice)
    return people[0]


def weigh_features(sample: Sample) -> np.ndarray:
    """Where errors count: 85 everywhere, and up to 255 on the eyes and mouth."""
    features = np.full(sample.mask.shape, 85, np.uint8)
    for part in (LEFT_EYE, RIGHT_EYE, MOUTH):
        hull = cv2.convexHull(sample.landmarks[part].round().astype(np.int32))
        cv2.fillConvexPoly(features, hull, 255)
        cv2.polylines(features, [hull], True, 255, len(features) // 20)
    return cv2.blur(features, (5, 5))


def erode_hairline(sample: Sample) -> np.ndarray:
    """Wisps of hair at the mask's edge would be learned as skin, so it is drawn in above the eyes' line."""
    side = len(sample.mask)
    inner = cv2.erode(cv2.multiply(cv2.subtract(sample.mask, 170), 3), np.ones((side // 20 + 1,) * 2))  # type: ignore[call-overload]
    return np.where(np.arange(side)[:, None] < side * 0.4, inner, sample.mask)


def measure_tone(sample: Sample) -> np.ndarray:
    return np.array(cv2.mean(sample.crop, sample.mask // 128)[:3]) + 1


def measure_rarity(points: np.ndarray) -> np.ndarray:
    heights = points[..., 1].std(axis=1)
    return (np.square(heights - heights.mean()) / (heights.var() + 1e-3)).clip(0, 24) / 3


def measure_poses(samples: list[Sample]) -> np.ndarray:
    """(N, 2): yaw and pitch."""
    return np.array([sample.pose for sample in samples])


def mirror(sample: Sample) -> Sample:
    points = sample.landmarks[MIRRORED] * [-1, 1] + [len(sample.mask) - 1, 0]
    crop, mask, (yaw, pitch) = cv2.flip(sample.crop, 1), cv2.flip(sample.mask, 1), sample.pose
    return replace(sample, crop=crop, mask=mask, landmarks=points, pose=(-yaw, pitch))


class PersonDataset:
    def __init__(self, source: Path, samples: list[Sample], analyser: FaceAnalyser) -> None:
        self.source, self.analyser = source, analyser
        # Two unbroken stretches: a frame's neighbours are too like it for a scattered few to test anything.
        length = min(round(len(samples) * HELD_OUT_SHARE / 2), LONGEST_HELD_OUT)
        thirds = (1, 2) if len(samples) >= FEWEST_TO_SPARE else ()
        spared = [len(samples) * third // 3 + offset for third in thirds for offset in range(length)]
        self.samples = [sample for index, sample in enumerate(samples) if index not in spared]
        self.count, self.poses = len(self.samples), measure_poses(self.samples)
        # Faces are not symmetric, so a mirror image stands in only for a side that was never seen.
        yaws = self.poses[:, 0]
        unseen = (-yaws < yaws.min() - UNSEEN_DEGREES) | (-yaws > yaws.max() + UNSEEN_DEGREES)
        self.samples += [mirror(self.samples[index]) for index in np.flatnonzero(unseen)]
        self.has_spare, self.held_out = bool(spared), [samples[index] for index in spared] or samples
        self.crops = np.stack([sample.crop for sample in self.samples])
        self.masks = np.stack([np.stack([erode_hairline(sample), weigh_features(sample)]) for sample in self.samples])
        self.points = np.array([sample.landmarks for sample in self.samples], np.float32)
        self.tones = np.array([measure_tone(sample) for sample in self.samples], np.float32)
        self.tone, self.identity = np.median(self.tones, axis=0), average_identity(self.samples)
        # Blinks and wide mouths are rare, and would otherwise hardly be learned.
        chances = 1 + sum(measure_rarity(self.points[:, part].astype(float)) for part in (EYES, MOUTH))
        self.chances = chances / np.sum(chances)
        gaps = (self.points[:, 65:68, 1] - self.points[:, 61:64, 1]).mean(axis=1)
        self.resting = self.points[gaps <= np.quantile(gaps, 0.3)].mean(axis=0)

    @property
    def side(self) -> float:
        """Of the larger crops, in the footage's own pixels."""
        return float(np.quantile([sample.side for sample in self.samples], 0.8))

    def read_close_up(self, size: int) -> Sample | None:
        """A large, bare and typical view, read again at `size` pixels."""
        paths = list(dict.fromkeys(each.source for each in sorted(self.samples, key=lambda each: -each.side)))[:8]
        deadline = time.monotonic() + CLOSE_UP_SECONDS
        framing = make_framing(size)
        tracks = gather_tracks(self.source, self.analyser, framing, no_progress, CLOSE_UP_FRAMES, deadline, paths)
        views = [each for track in tracks for each in track]
        views = [each for each in views if self.analyser.embedder.same_person(each.identity, self.identity)]
        resting = (self.resting + 0.5) * size / self.crops.shape[1] - 0.5

        def rate(view: Sample) -> float:
            strangeness = np.abs(view.landmarks - resting).mean() / size
            return min(view.side, size) * view.mask.mean() / (0.01 + strangeness)

        return max(views, key=rate, default=None)

    def encode_portraits(self) -> tuple[str, ...]:
        """Typical views, from all over the footage."""
        parts = np.array_split(np.arange(self.count), min(PORTRAITS, self.count))
        best = [max(part, key=lambda index: self.samples[index].identity @ self.identity) for part in parts]
        border = [self.crops.shape[1] // 8] * 4
        padded = [cv2.copyMakeBorder(self.crops[index, ..., ::-1], *border, cv2.BORDER_REPLICATE) for index in best]  # type: ignore[call-overload]
        small = [cv2.resize(each, (96, 96), interpolation=cv2.INTER_AREA) for each in padded]
        return tuple(base64.b64encode(cv2.imencode(".jpg", each)[1].data).decode() for each in small)
