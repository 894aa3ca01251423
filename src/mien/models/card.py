"""The card: what a model file says about itself, as JSON in its ONNX metadata."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from mien.face import Framing

CARD_KEY = "mien.card"
CARD_FORMAT = 1


@dataclass(frozen=True)
class Card:
    task: str
    name: str
    description: str
    data: str  # what it was trained on, with credit
    licence: str
    size: int = 0  # side of the square input in pixels; 0 where any size will do
    anchors: tuple[tuple[int, float, float], ...] = ()
    defaults: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.anchors)

    def to_dict(self) -> dict[str, Any]:
        return {"format": CARD_FORMAT, **asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
