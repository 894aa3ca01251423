"""What every way of learning a look shares: two unpaired sets of faces, and a model file for each direction."""

from abc import abstractmethod

from torch import nn

from mien.core.face import frame_mean_face
from mien.core.settings import Progress
from mien.datasets.attributes import split_by
from mien.datasets.faces import hold_out_few, read_faces
from mien.errors import UsageError
from mien.model_files.card import Card
from mien.training.cards import make_card
from mien.training.recipe import Export, Recipe
from mien.training.settings import LookSettings
from mien.training.warm_start import ModelWeights

FRAMING = frame_mean_face(128, 1.45, outline=True)
FURTHEST_YAW = 78
FILE_STEMS = ("a-to-b", "b-to-a")


class DomainsRecipe(Recipe):
    outputs: tuple[str, ...]

    def __init__(self, settings: LookSettings, progress: Progress) -> None:
        sources = settings.sources
        if not settings.attribute and sources[1].suffix.lower() in (".txt", ".csv"):
            raise UsageError(f"{sources[1]}: a table needs --attribute, to say which column to learn")
        parts = split_by(sources[0], sources[1], settings.attribute) if settings.attribute else None
        sets = read_faces([sources[0]] * 2 if parts else sources, FRAMING, settings.minutes, progress, parts)
        self.faces, self.held_out = zip(*map(hold_out_few, sets), strict=True)
        self.attribute, self.names = settings.attribute, settings.names or FILE_STEMS

    @abstractmethod
    def build_direction(self, direction: int) -> nn.Module:
        """From `pixels` to `outputs`. Direction 0 is from set A to set B."""

    def choose_direction(self, weights: ModelWeights) -> int:
        """An earlier look goes on as the direction of the same name, or else as the first."""
        return int(weights.model.card.name == self.names[1])

    def export(self) -> dict[str, Export]:
        return {
            f"{stem}.onnx": Export(self.build_direction(direction), self.outputs, self.describe(direction))
            for direction, stem in enumerate(FILE_STEMS)
        }

    def describe(self, direction: int) -> Card:
        sets = (f"with {self.attribute}", f"without {self.attribute}") if self.attribute else ("of set B", "of set A")
        description = f"A look: makes a face more like those {sets[direction]}"
        data = f"{len(self.faces[0])} faces {sets[1]} and {len(self.faces[1])} {sets[0]}"
        credit, defaults = ["CelebA"] if self.attribute else [], {"furthest_yaw": FURTHEST_YAW}
        name = self.names[direction]
        return make_card("look", description, data, *credit, framing=FRAMING, name=name, defaults=defaults)
