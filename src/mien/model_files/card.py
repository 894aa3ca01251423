"""The card: what a model file says about itself, as JSON in its ONNX metadata."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mien.core.face import Framing

CARD_KEY = "mien.card"
CARD_FORMAT = 3  # format 1 lacks `likeness`, and its models take no `points`; 1 and 2 give yaw in another scale
# What the landmarks of formats 1 and 2 read as a face's yaw, and the true degrees, by the median of 900 portraits.
OLD_YAWS, TRUE_YAWS = (0, 22, 25.5, 28.5, 31.5, 37, 42), (0, 22, 27, 41, 60, 78, 90)
LARGEST_SIZE = 2048


@dataclass(frozen=True)
class Card:
    task: str
    name: str
    description: str
    data: str  # what it was trained on, with credit
    licence: str
    arch: str = ""  # set where the outputs differ from those usual for the task
    size: int = 0  # side of the square input in pixels; 0 where any size will do
    anchors: tuple[tuple[int, float, float], ...] = ()
    defaults: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    # Small JPEG portraits, in base64, of the person whom a swap changes. Unlike an embedding, they outlive its model.
    subject: tuple[str, ...] = ()
    likeness: tuple[str, ...] = ()  # the same, of the person whom it draws

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.anchors)

    def to_json(self) -> str:
        return json.dumps({"format": CARD_FORMAT, **asdict(self)})

    def summary(self) -> dict[str, Any]:
        """The fields that people read."""
        return {
            name: value
            for name, value in asdict(self).items()
            if name not in ("anchors", "subject", "likeness") and value
        }


def parse_card(text: str) -> Card:
    """Raises ValueError, TypeError, LookupError or AttributeError where the text is not a card."""
    fields = json.loads(text)
    if (version := fields.pop("format")) > CARD_FORMAT:
        raise ValueError("a newer mien wrote it; upgrade to use it")
    fields["anchors"] = tuple((int(index), float(x), float(y)) for index, x, y in fields["anchors"])
    fields["subject"], fields["likeness"] = tuple(fields["subject"]), tuple(fields.get("likeness", ()))
    for name, value in fields["defaults"].items():
        if version < 3 and name in ("furthest_yaw", "least_yaw", "most_yaw"):
            fields["defaults"][name] = math.copysign(round(np.interp(abs(value), OLD_YAWS, TRUE_YAWS), 1), value)
    card = Card(**fields)
    texts = (card.task, card.name, card.description, card.data, card.licence, card.arch, *card.subject, *card.likeness)
    if not (
        all(isinstance(value, str) for value in texts)
        and isinstance(card.size, int)
        and 0 <= card.size <= LARGEST_SIZE
        and all(0 <= index < 68 and abs(x) < 4 and abs(y) < 4 for index, x, y in card.anchors)
        and all(math.isfinite(value) for value in card.defaults.values())
    ):
        raise ValueError("a value on its card is out of range")
    return card
