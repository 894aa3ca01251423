"""In plain words: what footage is missing, and whether more time would help."""

import numpy as np

from mien.core.face import measure_span
from mien.datasets.person import PersonDataset
from mien.evaluation.swaps import measure_lids, measure_lips

ERROR = "held-out error, levels of 255"
TURNED, TILTED = 12, 8  # degrees
OPEN_LIPS, SMILE_WIDTH, BLINK = 0.06, 0.64, 0.6  # two shares of the eyes' span, and one of their usual opening
SMALL_SIDE = 96
STILL_GAINING = 0.02


def advise_on_footage(name: str, person: PersonDataset) -> list[str]:
    (yaw, pitch), points = person.poses.T, person.points
    widths = np.linalg.norm(points[:, 54] - points[:, 48], axis=1) / measure_span(points)
    shown = {
        "looking left": yaw < -TURNED,
        "looking right": yaw > TURNED,
        "looking up": pitch < -TILTED,
        "looking down": pitch > TILTED,
        "with the mouth open": measure_lips(points) > OPEN_LIPS,
        "smiling": widths > SMILE_WIDTH,
        "blinking": measure_lids(points) < np.median(measure_lids(points)) * BLINK,
    }
    advice = []
    if missing := [kind for kind, frames in shown.items() if not frames.any()]:
        kinds = " or ".join(", ".join(missing).rsplit(", ", 1))
        advice.append(f"{name} has no frames {kinds}. Adding some would help where the swap must show that.")
    if person.side < SMALL_SIDE:
        advice.append(f"{name}'s face is only about {person.side * 0.8:.0f} px wide. Closer footage would be sharper.")
    return advice


def advise_on_time(people: list[PersonDataset], history: list[dict[str, float]], exhausted: bool) -> str:
    if not all(person.has_spare for person in people):
        return "More pictures would help, more than time. There are too few to hold any out, so the scores flatter."
    if exhausted:
        return "More pictures would help, and more time would not: these were learned before the time was up."
    errors = [row[ERROR] for row in history if ERROR in row]
    if len(errors) < 3:
        return "The run was too short to judge. More time would help."
    gain = 1 - errors[-1] / errors[len(errors) // 2]
    if gain > STILL_GAINING:
        return f"More time would help: the error on held-out frames fell {gain:.0%} in the second half of training."
    return "More varied footage would help, more than time: the error on held-out frames has stopped falling."
