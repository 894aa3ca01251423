"""Following faces through video.

Landmarks carry each face from frame to frame, and the detector runs only now and then. Frames wait in a short window,
so that a newcomer is followed back to its first frame, a short gap is bridged, and smoothing can look both ways.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import cv2
import numpy as np

from mien.analysis.analyser import FaceAnalyser, choose_search_side
from mien.analysis.detect import Detection
from mien.analysis.identity import normalise
from mien.analysis.landmarks import Fit, Square
from mien.analysis.thumbnail import measure_change
from mien.core.face import SURE, Face, estimate_pose, fit_box
from mien.core.geometry import measure_iou, scaling
from mien.media.canvas import Canvas, Frame

DETECT_EVERY = 12
VIDEO_SIDE = 512
LONGEST_GAP = 6  # frames
REACH = 2  # frames on each side that smoothing sees
JITTER = 0.012  # of the face's side: wobbles well under this are noise, and those well over it are movement
REFRAME, REFIT = 0.03, 0.12  # movement, in sides, at which the crop follows, and at which the frame is looked at again
SAME_VIEW, SUDDEN_FACE, SUDDEN_SCENE = 2, 9, 20  # mean change of a thumbnail, in levels
PLAIN_VIEW, STRANGER = 0.8, 0.7  # a detector score, and a share of the identity threshold
PLAIN_MATCH = 0.3  # of the way from the identity threshold to a perfect match
RIVAL_MARGIN = 0.1  # by which a face must be more like another track than its own, to be taken for that one's
BETTER_VIEW = 1.3  # times the weight of a track's anchor
FACING_DEGREES = 25
# A new face that the detector scores under CLEAR_VIEW may be half covered, so at first it is looked at more often.
CLEAR_VIEW, EARLY_FRAMES, EARLY_EVERY = 0.9, 24, 4
STILL, LONGEST_REST = 6, 2  # a face that changes by so few levels is not measured again, for so many frames
MOST_UNCONFIRMED = 4  # detector passes

AnyFrame = TypeVar("AnyFrame", bound=Frame)


def coarsen(crop: np.ndarray) -> np.ndarray:
    return cv2.resize(crop, (16, 16), interpolation=cv2.INTER_AREA)


def shrink_scene(canvas: Canvas) -> np.ndarray:
    width, height = canvas.size_wh
    return coarsen(canvas.crop_fast(scaling(64 / width, 64 / height), (64, 64)))


def make_overview(canvas: Canvas) -> np.ndarray:
    """Fine enough that the smallest face which a search can find would alter it."""
    (width, height), side = canvas.size_wh, VIDEO_SIDE // 4
    return canvas.crop(scaling(side / width, side / height), (side, side))


def measure_mean_change(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.norm(first, second, cv2.NORM_L1) / first.size


@dataclass(eq=False)
class Track:
    number: int
    score: float
    square: Square
    thumbnail: np.ndarray
    embeddings: np.ndarray  # their sum, in which the plainest views weigh most
    anchor: np.ndarray  # its best early view, which a dissolve cannot lead toward someone else as it can the sum
    age: int = 0  # frames since it last appeared
    unconfirmed: int = 0
    reframed: bool = True  # if so, its thumbnail was through another square, and cannot show that it is still
    identified: np.ndarray | None = None  # its thumbnail when it was last confirmed by its identity
    # For each frame since it was measured: the points of that frame's slot, and how much the face had changed.
    rests: list[tuple[dict["Track", np.ndarray], float]] = field(default_factory=list)

    def compare(self, embedding: np.ndarray) -> float:
        return float(normalise(embedding) @ normalise(self.embeddings))

    def wake(self, points: np.ndarray, thumbnail: np.ndarray) -> None:
        """Move its resting points toward `points`, each by its share of the change in the picture."""
        for held, part in self.rests:
            if self in held:
                share = min(part / (cv2.norm(thumbnail, self.thumbnail) + 1e-9), 1)
                held[self] = held[self] + (points - held[self]) * share
        self.rests = []


@dataclass(eq=False)
class Slot(Generic[AnyFrame]):
    frame: AnyFrame
    points: dict[Track, np.ndarray] = field(default_factory=dict)
    confidence: dict[Track, float] = field(default_factory=dict)
    cut: bool = False

    def see(self, track: Track, fit: Fit) -> None:
        self.points[track], self.confidence[track] = fit.points, fit.confidence

    def owner(self, box: np.ndarray) -> Track | None:
        if not self.points:
            return None
        overlap = measure_iou(box, np.array([fit_box(points) for points in self.points.values()]))[0]
        return next((track for track, share in zip(self.points, overlap, strict=True) if share > 0.35), None)


def smooth_points(points: np.ndarray, neighbours: list[tuple[np.ndarray, np.ndarray]], side: float) -> np.ndarray:
    """Pull each point toward the middle of its places before and after. Steady movement has no such pull, so no lag."""
    pulls = np.array([(before + after) / 2 - points for before, after in neighbours])
    weights = 2 * np.exp(-np.square(pulls).sum(axis=2, keepdims=True) / (JITTER * side) ** 2)
    return points + (pulls * weights).sum(axis=0) / (1 + weights.sum(axis=0))


class Tracker(Generic[AnyFrame]):
    def __init__(self, analyser: FaceAnalyser) -> None:
        self.analyser = analyser
        self.window: deque[Slot[AnyFrame]] = deque()
        self.given: deque[dict[Track, np.ndarray]] = deque([{}] * REACH, maxlen=REACH)
        self.numbers = itertools.count()
        self.scene: np.ndarray | None = None
        self.since_search = 0
        self.empty: np.ndarray | None = None  # an overview of the last picture searched, if it showed nobody

    def follow(
        self, frames: Iterable[AnyFrame], known: Sequence[Face] | None = None
    ) -> Iterator[tuple[AnyFrame, list[Face]]]:
        for frame in frames:
            if known is None or self.window:
                self.take(frame)
            else:
                self.resume(frame, known)
            if len(self.window) > DETECT_EVERY + REACH:
                yield self.give()
        if self.since_search:
            self.search(VIDEO_SIDE)
        while self.window:
            yield self.give()

    def resume(self, frame: AnyFrame, known: Sequence[Face]) -> None:
        self.window.append(slot := Slot(frame))
        self.scene = shrink_scene(frame.canvas)
        squares = [Square.around(face.landmarks) for face in known]
        for face, square, fit in zip(known, squares, self.analyser.landmarker(frame.canvas, squares), strict=True):
            measured = self.analyser.embedder.measure(frame.canvas, face.landmarks)
            identity = measured if face.identity is None else face.identity * np.linalg.norm(measured)
            slot.see(Track(next(self.numbers), face.score, square, fit.view.thumbnail, identity, measured), fit)

    def take(self, frame: AnyFrame) -> None:
        scene = shrink_scene(frame.canvas)
        slot = Slot(frame, cut=self.scene is None or measure_mean_change(scene, self.scene) > SUDDEN_SCENE)
        tracks = list(self.window[-1].points) if self.window else []
        for track in tracks:
            track.age += 1
        views = {track: self.analyser.landmarker.view(frame.canvas, track.square) for track in tracks}
        restless = {track: view for track, view in views.items() if not self.rest(track, view.thumbnail, slot)}
        for track, fit in zip(restless, self.analyser.landmarker.fit_views(restless.values()), strict=True):
            self.carry(track, fit, slot)
        if slot.cut and self.since_search:
            self.search(VIDEO_SIDE)  # the last chance for whoever entered late in the shot before
        # On fixed frames, so that a part of a video is searched where the whole would be.
        scheduled = (
            frame.index % DETECT_EVERY == 0 and bool(self.window) and self.window[-1].frame.index == frame.index - 1
        )
        self.window.append(slot)
        self.scene, self.since_search = scene, self.since_search + 1
        if slot.cut or scheduled or self.since_search >= DETECT_EVERY or len(slot.points) < len(tracks):
            self.search(
                max(choose_search_side(frame.canvas), VIDEO_SIDE) if slot.cut and not slot.points else VIDEO_SIDE
            )

    def rest(self, track: Track, thumbnail: np.ndarray, slot: Slot[AnyFrame]) -> bool:
        """Put the track in `slot` where it last was, if its face has hardly changed."""
        due = slot.cut or track.reframed or len(track.rests) >= LONGEST_REST
        if due or measure_change(thumbnail, track.thumbnail) > STILL:
            return False
        slot.points[track], slot.confidence[track] = self.window[-1].points[track], self.window[-1].confidence[track]
        track.rests.append((slot.points, cv2.norm(thumbnail, track.thumbnail)))
        return True

    def carry(self, track: Track, fit: Fit, slot: Slot[AnyFrame]) -> bool:
        """Put the track in `slot`, unless its face is gone, has become another's, or is there already."""
        canvas, thumbnail, found = slot.frame.canvas, fit.view.thumbnail, Square.around(fit.points)
        sudden = slot.cut or measure_mean_change(coarsen(thumbnail), coarsen(track.thumbnail)) > SUDDEN_FACE
        if track.square.distance(found) > REFIT:
            fit = self.analyser.landmarker(canvas, [found])[0]
            found, sudden = Square.around(fit.points), True
        if fit.confidence < SURE or slot.owner(fit_box(fit.points)):
            return False
        early = track.score < CLEAR_VIEW and track.age in range(EARLY_EVERY, EARLY_FRAMES, EARLY_EVERY)
        if (sudden or early or self.is_crossing(track)) and not self.examine(track, canvas, fit, sudden):
            return False
        track.wake(fit.points, thumbnail)
        # A crop that stays put while the face does adds no jitter of its own.
        track.reframed = track.square.distance(found) > REFRAME
        if track.reframed:
            track.square = found
        track.thumbnail = thumbnail
        slot.see(track, fit)
        return True

    def is_crossing(self, track: Track) -> bool:
        others = (other.square for other in self.window[-1].points if other is not track)
        return any(math.dist(each.centre, track.square.centre) < (each.side + track.square.side) / 2 for each in others)

    def examine(self, track: Track, canvas: Canvas, fit: Fit, sudden: bool) -> bool:
        """Whether the face is still the track's own. An early view that is the best so far is added."""
        embedder, last = self.analyser.embedder, self.window[-1]
        embedding = embedder.measure(canvas, fit.points)
        if self.is_anothers(track, embedding):
            return False
        # A strong expression can be unlike all that came before, but not unlike the last frame.
        is_own = not sudden or track.compare(embedding) > embedder.threshold
        if not is_own and track in last.points:
            likeness = normalise(embedding) @ embedder(last.frame.canvas, last.points[track])
            is_own = likeness > embedder.threshold + PLAIN_MATCH * (1 - embedder.threshold)
        is_better = np.linalg.norm(embedding) > BETTER_VIEW * np.linalg.norm(track.anchor)
        if is_better and track.age < EARLY_FRAMES and not sudden:
            track.anchor, track.embeddings = embedding, track.embeddings + embedding
        return is_own

    def is_anothers(self, track: Track, embedding: np.ndarray) -> bool:
        """Two faces that were seen at once are two people, so the better match decides, however alike they are."""
        rivals = {other for slot in self.window if track in slot.points for other in slot.points}
        least = max(track.compare(embedding) + RIVAL_MARGIN, self.analyser.embedder.threshold)
        return any(other.compare(embedding) > least for other in rivals)

    def search(self, longest_side: int) -> None:
        slot, self.since_search = self.window[-1], 0
        canvas, newcomers = slot.frame.canvas, []
        overview = None if slot.points else make_overview(canvas)
        unchanged = overview is not None and self.empty is not None and measure_change(overview, self.empty) <= STILL
        if unchanged and longest_side == VIDEO_SIDE:
            return
        for track in slot.points:
            track.unconfirmed += 1
        for detection in self.analyser.detector(canvas, longest_side):
            owner = slot.owner(detection.box)
            if owner is None or not self.confirm(owner, detection):
                newcomers.append(detection)
        for track in list(slot.points):
            if track.unconfirmed > MOST_UNCONFIRMED and slot.confidence[track] < 0.95:
                del slot.points[track]
        fits = self.analyser.landmarker.refine(canvas, [Square.within(each) for each in newcomers])
        for detection, fit in zip(newcomers, fits, strict=True):
            if fit.confidence >= SURE and not slot.owner(fit_box(fit.points)):
                self.admit(detection, fit)
        self.empty = None if newcomers else overview

    def confirm(self, track: Track, detection: Detection) -> bool:
        """Add what was seen to the track, or end it if a dissolve has slowly turned it into someone else."""
        slot, embedder = self.window[-1], self.analyser.embedder
        look = coarsen(track.thumbnail)
        if track.identified is None or measure_mean_change(look, track.identified) > SAME_VIEW:
            embedding = embedder.measure(slot.frame.canvas, slot.points[track])
            likeness, pose = track.compare(embedding), estimate_pose(slot.points[track])
            if max(abs(pose["yaw"]), abs(pose["pitch"])) < FACING_DEGREES:
                likeness = min(likeness, normalise(embedding) @ normalise(track.anchor))
            is_stranger = likeness < embedder.threshold * STRANGER and detection.score > PLAIN_VIEW
            if is_stranger or self.is_anothers(track, embedding):
                del slot.points[track]
                return False
            track.identified, track.embeddings = look, track.embeddings + embedding
        track.score, track.unconfirmed = detection.score, 0
        return True

    def admit(self, detection: Detection, fit: Fit) -> None:
        *earlier, slot = self.window
        square, thumbnail = Square.around(fit.points), fit.view.thumbnail
        embedding = self.analyser.embedder.measure(slot.frame.canvas, fit.points)
        lost = dict.fromkeys(each for past in earlier for each in past.points if each not in slot.points)
        nearby = [each for each in lost if square.distance(each.square) < 1.5 and not self.is_anothers(each, embedding)]
        track = max(nearby, key=lambda each: each.compare(embedding), default=None)
        if track is None or track.compare(embedding) <= self.analyser.embedder.threshold:
            track = Track(next(self.numbers), detection.score, square, thumbnail, np.zeros_like(embedding), embedding)
        track.embeddings = track.embeddings + embedding
        track.square, track.thumbnail, track.unconfirmed, track.age = square, thumbnail, 0, 0
        track.rests = []
        slot.see(track, fit)
        for past in reversed(earlier):
            if track in past.points:
                break
            if not self.carry(track, self.analyser.landmarker(past.frame.canvas, [track.square])[0], past):
                break
        track.square, track.thumbnail, track.reframed = square, thumbnail, True
        self.bridge(track)

    def bridge(self, track: Track) -> None:
        slots = list(self.window)
        seen = [index for index, slot in enumerate(slots) if track in slot.points]
        for first, last in itertools.pairwise(seen):
            if last - first <= LONGEST_GAP + 1 and not any(slot.cut for slot in slots[first + 1 : last + 1]):
                start, end = slots[first].points[track], slots[last].points[track]
                confidence = min(slots[first].confidence[track], slots[last].confidence[track])
                for index in range(first + 1, last):
                    points = start + (end - start) * (index - first) / (last - first)
                    if not slots[index].owner(fit_box(points)):
                        slots[index].points[track], slots[index].confidence[track] = points, confidence

    def give(self) -> tuple[AnyFrame, list[Face]]:
        slot, faces = self.window.popleft(), []
        for track, points in slot.points.items():
            neighbours = [
                (before[track], after.points[track])
                for before, after in zip(reversed(self.given), self.window, strict=False)
                if track in before and track in after.points
            ]
            if neighbours:
                points = smooth_points(points, neighbours, track.square.side)
            faces.append(
                Face(
                    fit_box(points),
                    track.score,
                    points,
                    track.number,
                    slot.confidence[track],
                    normalise(track.embeddings),
                )
            )
        self.given.append(slot.points)
        return slot.frame, sorted(faces, key=lambda face: face.track)


def track_faces(
    frames: Iterable[AnyFrame], analyser: FaceAnalyser, known: Sequence[Face] | None = None
) -> Iterator[tuple[AnyFrame, list[Face]]]:
    """Each frame with its faces. A single frame is a photo, and gets the closer look that it can afford.

    The faces that are `known` to be in the first frame become tracks 0, 1 and so on, and it is not searched for others.
    """
    frames = iter(frames)
    opening = list(itertools.islice(frames, 2))
    followed = Tracker[AnyFrame](analyser).follow(itertools.chain(opening, frames), known)
    is_photo = len(opening) == 1 and known is None
    for frame, faces in [(opening[0], analyser.faces(opening[0].canvas))] if is_photo else followed:
        yield frame, analyser.report(frame.canvas, faces)
