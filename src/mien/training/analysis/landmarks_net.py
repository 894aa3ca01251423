"""The landmark network: each point is a weighted vote of the cells near it."""

import torch
from torch import Tensor, nn

from mien.training.blocks import Merge, conv, stage, to_planes

SIZE, STRIDE, POINTS = 128, 8, 68
CELLS = SIZE // STRIDE


class LandmarkNet(nn.Module):
    centres: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(conv(3, 16, 2), conv(16, 32, 2), conv(32, 32), stage(32, 64))
        self.to_16, self.to_32 = stage(64, 96), stage(96, 128)
        self.place = nn.Parameter(torch.zeros(96, CELLS // 2, CELLS // 2))
        self.up_16, self.up_8 = Merge(128, 96), Merge(96, 64)
        self.refine = conv(64, 96)
        self.vote_head, self.offset_head = nn.Conv2d(96, POINTS, 1), nn.Conv2d(96, POINTS * 2, 1)
        self.face_head = nn.Linear(128, 1)
        line = torch.arange(CELLS) * STRIDE + (STRIDE - 1) / 2
        self.register_buffer("centres", torch.cartesian_prod(line, line).flip(1), persistent=False)

    def raw(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Points (N, 68, 2) in crop pixels, log votes (N, cells, 68), and the logit that this is a framed face."""
        at_8 = self.to_8(to_planes(pixels))
        at_16 = self.to_16(at_8) + self.place
        at_32 = self.to_32(at_16)
        features = self.refine(self.up_8(self.up_16(at_32, at_16), at_8))
        votes = self.vote_head(features).permute(0, 2, 3, 1).reshape(-1, CELLS**2, POINTS).float().log_softmax(1)
        offsets = self.offset_head(features).permute(0, 2, 3, 1).reshape(-1, CELLS**2, 2, POINTS).float()
        guesses = offsets * STRIDE + self.centres[:, :, None]
        points = (votes.exp()[:, :, None] * guesses).sum(1).transpose(1, 2)
        return points, votes, self.face_head(at_32.mean((2, 3)))[:, 0].float()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        points, _, is_face = self.raw(pixels)
        return points, is_face.sigmoid()
