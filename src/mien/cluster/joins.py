"""Making one history of faces from segments that were followed apart."""

import itertools
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mien.analysis.identity import unit
from mien.cluster.segments import OVERLAP
from mien.core.face import Face
from mien.core.geometry import overlaps

SAME_PLACE = 0.5  # of two boxes' union


class Sighting(NamedTuple):
    time: float
    faces: list[Face]


def pairs(earlier: list[Face], later: list[Face]) -> list[tuple[Face, Face]]:
    return [(one, other) for one in earlier for other in later if overlaps(one.box, other.box)[0, 0] > SAME_PLACE]


def mixed(face: Face, others: list[Face], share: float) -> Face:
    """Moved by `share` toward the same track among `others`."""
    other = next((each for each in others if each.track == face.track), face)
    parts = {name: (getattr(face, name), getattr(other, name)) for name in ("box", "landmarks", "confidence")}
    return replace(face, **{name: own + (theirs - own) * share for name, (own, theirs) in parts.items()})


class Joiner:
    """Takes segments in order. A track keeps its number and all that is known of its identity across a join."""

    def __init__(self) -> None:
        self.held: list[Sighting] = []
        self.numbers = itertools.count()
        self.identities: dict[int, np.ndarray] = {}  # of each held track, times the frames that it was seen in

    def missed_by(self, later: list[Sighting]) -> list[Face] | None:
        """The faces held at the first frame of `later`, if it began with others."""
        for time, faces in self.held if later else []:
            if time == later[0].time and not len(faces) == len(later[0].faces) == len(pairs(faces, later[0].faces)):
                return faces
        return None

    def track_numbers(self, later: list[Sighting], join: float) -> dict[int, int]:
        earlier, numbers = dict(self.held), dict[int, int]()
        shared = [each for each in later if each.time in earlier]
        for time, faces in sorted(shared, key=lambda each: abs(each.time - join)):
            for old, new in pairs(earlier[time], faces):
                if new.track not in numbers and old.track not in numbers.values():
                    numbers[new.track] = old.track
        newcomers = sorted({face.track for _, faces in later for face in faces} - numbers.keys())
        return numbers | {track: next(self.numbers) for track in newcomers}

    def continued(self, later: list[Sighting], join: float) -> list[Sighting]:
        numbers, seen = self.track_numbers(later, join), Counter[int]()
        before, self.identities = self.identities, {}

        def carried(face: Face) -> Face:
            track = numbers[face.track]
            if face.identity is None:
                return replace(face, track=track)
            seen[track] += 1
            self.identities[track] = before.get(track, 0) + face.identity * seen[track]
            return replace(face, track=track, identity=unit(self.identities[track]))

        return [Sighting(time, sorted(map(carried, faces), key=lambda face: face.track)) for time, faces in later]

    def add(self, later: list[Sighting], join: float) -> list[Sighting]:
        """Return the segment that ends at `join`. Over the overlap, points glide from its places to the next one's."""
        earlier, following = dict(self.held), dict(self.continued(later, join))

        def share(time: float) -> float:
            return 0.5 - abs(time - join) / (2 * OVERLAP)

        def glided(time: float, faces: list[Face], others: dict[float, list[Face]]) -> Sighting:
            return Sighting(
                time, [mixed(face, others[time], share(time)) for face in faces] if time in others else faces
            )

        self.held = [glided(time, faces, earlier) for time, faces in following.items() if time >= join]
        return [glided(time, faces, following) for time, faces in earlier.items() if time < join]
