"""The two unpaired sets of faces that a look is learned from."""

from collections.abc import Sequence
from pathlib import Path

from mien.core.face import mean_face_framing
from mien.core.settings import Progress, TrainSettings
from mien.datasets.attributes import split_by
from mien.datasets.faces import faces_by_source, held_apart
from mien.errors import UsageError
from mien.model_files.card import Card

FRAMING = mean_face_framing(128, 1.45, outline=True)
FURTHEST_YAW = 37  # as `pose_of` reads a profile
FILE_STEMS = ("a-to-b", "b-to-a")


class Domains:
    def __init__(self, sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> None:
        if not settings.attribute and sources[1].suffix.lower() in (".txt", ".csv"):
            raise UsageError(f"{sources[1]}: a table needs --attribute, to say which column to learn")
        parts = split_by(sources[0], sources[1], settings.attribute) if settings.attribute else None
        sets = faces_by_source([sources[0]] * 2 if parts else sources, FRAMING, settings, progress, parts)
        self.faces, self.held_out = zip(*map(held_apart, sets), strict=True)
        self.attribute, self.names = settings.attribute, settings.names or FILE_STEMS

    def card(self, direction: int) -> Card:
        sets = (f"with {self.attribute}", f"without {self.attribute}") if self.attribute else ("of set B", "of set A")
        return Card(
            task="look",
            name=self.names[direction],
            description=f"A look: makes a face more like those {sets[direction]}",
            data=f"{len(self.faces[0])} faces {sets[1]} and {len(self.faces[1])} {sets[0]}"
            + ", such as those of CelebA (Liu et al., 2015)" * bool(self.attribute),
            licence="That of the photos" + ": CelebA is for non-commercial research only" * bool(self.attribute),
            size=FRAMING.size,
            anchors=FRAMING.anchors,
            defaults={"furthest_yaw": FURTHEST_YAW},
        )
