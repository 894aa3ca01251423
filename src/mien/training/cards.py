"""What a trained model's card says of where it came from."""

from dataclasses import replace
from typing import Any

from mien.core.face import Framing
from mien.model_files.card import Card

RESEARCH_SETS = {
    "CelebA": "Liu et al., 2015",
    "CelebAMask-HQ": "Lee et al., 2020",
    "WIDER FACE": "Yang, Luo, Loy and Tang, 2016",
    "300-W": "Sagonas et al., 2013",
    "CelebA-HQ": "Karras et al., 2018",
    "CFP": "Sengupta et al., 2016",
    "AFLW2000": "Zhu et al., 2016",
}
INHERITED = ". The model that it started from: "


def make_card(task: str, description: str, data: str, *sets: str, framing: Framing | None = None, **more: Any) -> Card:
    """`data` says what it learned from, and `sets` are the research sets that such data usually comes from."""
    licence = "That of the photos"
    if sets:
        data += ", such as those of " + " and ".join(f"{name} ({RESEARCH_SETS[name]})" for name in sets)
        licence += f": {' and '.join(sets)} {'are' if sets[1:] else 'is'} for non-commercial research only"
    card = Card(task=task, name=task, description=description, data=data, licence=licence)
    return replace(card, size=framing.size, anchors=framing.anchors, **more) if framing else replace(card, **more)


def credit_origin(card: Card, origin: dict[str, Any]) -> Card:
    """A model is bound by the terms of the one that it started from, if any."""
    if not origin:
        return card
    licence = INHERITED.join(dict.fromkeys([card.licence, *origin["licence"].split(INHERITED)]))
    return replace(card, licence=licence, training=card.training | {"started from": origin})
