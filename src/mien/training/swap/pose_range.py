"""Putting one person's expression in another's terms.

No two people move their faces alike, and a decoder that is given a stranger's movements draws a blur. So only a few
gestures are compared, and the decoder gets a blend of the frames in which its own person came nearest to them.
"""

import torch
from torch import Tensor, nn

from mien.core.face import BROWS, EYES

X, Y = 0, 1
OUTLINE = (0, 2, 14, 16)
# Each gesture is some points' mean offset less that of others, with its weight for the lower face and for the upper.
GESTURES = (
    (Y, (65, 66, 67), (61, 62, 63), 1.0, 0.15),  # the gap between the lips
    (Y, (56, 57, 58), (50, 51, 52), 1.0, 0.15),  # their outer height
    (X, (54,), (48,), 0.5, 0.07),  # the mouth's width
    (Y, (7, 8, 9), (), 0.3, 0.04),  # the chin
    (Y, (40, 41, 46, 47), (37, 38, 43, 44), 0.2, 1.0),  # the eyelids
    (Y, (19, 20, 23, 24), (), 0.2, 0.5),  # the brows
    (X, (30,), OUTLINE, 0.3, 0.3),  # yaw
    (Y, (30,), OUTLINE, 0.3, 0.3),  # pitch
)
NEAR = 0.5  # squared pixels


def weigh_gestures() -> Tensor:
    """(half of the face, 136, gesture)"""
    weights = torch.zeros(2, 68, 2, len(GESTURES))
    for number, (axis, added, taken, *halves) in enumerate(GESTURES):
        for sign, points in ((1, added), (-1, taken)):
            for point in points:
                weights[:, point, axis, number] = torch.tensor(halves) * sign / len(points)
    return weights.flatten(1, 2)


class PoseRange(nn.Module):
    def __init__(self, offsets: Tensor, extras: Tensor) -> None:
        """From the (frames, 136) landmark offsets of the person to be drawn, and the extras that went with them."""
        super().__init__()
        self.weights, self.offsets, self.extras = weigh_gestures(), offsets, extras
        self.known = offsets @ self.weights
        is_upper = torch.zeros(68, 2)
        is_upper[BROWS] = is_upper[EYES] = 1
        self.is_upper = is_upper.flatten()

    def forward(self, offsets: Tensor) -> tuple[Tensor, Tensor]:
        distances = ((offsets @ self.weights)[:, :, None] - self.known[:, None]).square().sum(3)
        # Far from every frame the blend widens, so that it does not jump from one to the next.
        shares = (-distances / (NEAR + distances.amin(2, keepdim=True))).softmax(2)
        lower, upper = shares[0] @ self.offsets, shares[1] @ self.offsets
        return lower + (upper - lower) * self.is_upper, shares[0] @ self.extras
