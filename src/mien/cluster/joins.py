"""Making one history of faces from segments that were followed apart."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np

from mien.analysis.face_file import FoundFaces
from mien.analysis.identity import normalise
from mien.cluster.segments import OVERLAP
from mien.core.face import Face
from mien.core.geometry import measure_iou

SAME_PLACE = 0.5  # of two boxes' union


def pair_faces(earlier: list[Face], later: list[Face]) -> list[tuple[Face, Face]]:
    return [(one, other) for one in earlier for other in later if measure_iou(one.box, other.box)[0, 0] > SAME_PLACE]


def move_toward(face: Face, others: list[Face], share: float) -> Face:
    """Moved by `share` toward the same track among `others`."""
    other = next((each for each in others if each.track == face.track), face)
    parts = {name: (getattr(face, name), getattr(other, name)) for name in ("box", "landmarks", "confidence")}
    return replace(face, **{name: own + (theirs - own) * share for name, (own, theirs) in parts.items()})


class Joiner:
    """Takes segments in order. A track keeps its number and all that is known of its identity across a join."""

    def __init__(self) -> None:
        self.held: list[FoundFaces] = []
        self.numbers = itertools.count()
        self.identities: dict[int, np.ndarray] = {}  # of each held track, times the frames that it was seen in

    def find_missed(self, later: list[FoundFaces]) -> list[Face] | None:
        """The faces held at the first frame of `later`, if it began with others."""
        held = {each.time: each.faces for each in self.held}
        if not later or (faces := held.get(later[0].time)) is None:
            return None
        alike = len(faces) == len(later[0].faces) == len(pair_faces(faces, later[0].faces))
        return None if alike else faces

    def number_tracks(self, later: list[FoundFaces], join: float) -> dict[int, int]:
        earlier, numbers = {each.time: each.faces for each in self.held}, dict[int, int]()
        shared = [each for each in later if each.time in earlier]
        for found in sorted(shared, key=lambda each: abs(each.time - join)):
            for old, new in pair_faces(earlier[found.time], found.faces):
                if new.track not in numbers and old.track not in numbers.values():
                    numbers[new.track] = old.track
        newcomers = sorted({face.track for found in later for face in found.faces} - numbers.keys())
        return numbers | {track: next(self.numbers) for track in newcomers}

    def join_tracks(self, later: list[FoundFaces], join: float) -> list[FoundFaces]:
        numbers, seen = self.number_tracks(later, join), Counter[int]()
        before, self.identities = self.identities, {}

        def carry(face: Face) -> Face:
            track = numbers[face.track]
            if face.identity is None:
                return replace(face, track=track)
            seen[track] += 1
            self.identities[track] = before.get(track, 0) + face.identity * seen[track]
            return replace(face, track=track, identity=normalise(self.identities[track]))

        return [replace(each, faces=sorted(map(carry, each.faces), key=lambda face: face.track)) for each in later]

    def add(self, later: list[FoundFaces], join: float) -> list[FoundFaces]:
        """Return the segment that ends at `join`. Over the overlap, points glide from its places to the next one's."""
        earlier, following = ({each.time: each for each in part} for part in (self.held, self.join_tracks(later, join)))

        def glide(found: FoundFaces, others: dict[float, FoundFaces]) -> FoundFaces:
            if found.time not in others:
                return found
            share = 0.5 - abs(found.time - join) / (2 * OVERLAP)
            return replace(found, faces=[move_toward(face, others[found.time].faces, share) for face in found.faces])

        self.held = [glide(found, earlier) for time, found in following.items() if time >= join]
        return [glide(found, following) for time, found in earlier.items() if time < join]
