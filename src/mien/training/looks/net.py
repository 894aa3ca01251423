"""The look network draws nothing. It shades, smooths and moves the photo's own pixels, at any resolution."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import UpBlock, layer, make_oval, near_zero_head, plain_block

SIZE = 128
BLACK = 16.0  # lets a gain lift what is nearly black
FLOW_UNIT = 8.0  # pixels
LOW_CONTRAST = 0.115  # four in five training faces have more
MOST_FINE_EMPHASIS = 1.2
MOST_EFFORT = 0.122  # the root mean square of stretch and shading
DETAIL_RANGE = 0.7, 1.25  # less would wipe out pores, and more would bring out the camera's noise
SEEN_ROWS, SEEN_COLUMNS = slice(8, 120), slice(16, 112)  # by the critic


def upsample(maps: Tensor, times: float) -> Tensor:
    return functional.interpolate(maps, scale_factor=times, mode="bilinear")


def high_pass(planes: Tensor) -> Tensor:
    green = planes[:, 1:2]
    return green - upsample(functional.avg_pool2d(green, 4, 2, 1, count_include_pad=False), 2)


def remove_tone(planes: Tensor, tone: Tensor) -> Tensor:
    """Relative to the skin, so that no network can tell two sets apart by their skin tones."""
    return (planes + BLACK) * (3 / (tone + BLACK)) - 3


@dataclass(frozen=True)
class Retouch:
    """Maps of (N, channels, H, W). All but `shade` are a quarter of the crop's size."""

    flow: Tensor  # in the crop's pixels
    tint: Tensor  # log gains of red, green and blue
    crispness: Tensor  # added to the factor on fine detail
    shade: Tensor  # log gain of lines and creases

    def find_slopes(self) -> tuple[Tensor, Tensor]:
        """The flow's slopes, across and down."""
        return (self.flow[..., 1:] - self.flow[..., :-1]) / 4, (self.flow[:, :, 1:] - self.flow[:, :, :-1]) / 4

    def sum_gains(self) -> Tensor:
        return self.tint + functional.avg_pool2d(self.shade, 4)

    def paint(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The new crop before it is moved, its gains, and the factor on its fine detail."""
        tint, crispness = upsample(torch.cat([self.tint, self.crispness], 1), 4).split([3, 1], 1)
        gain = (tint + self.shade).exp()
        return (planes + (high_pass(planes) * crispness + BLACK)) * gain - BLACK, gain, 1 + crispness

    def average_mirror(self, mirrored: "Retouch") -> "Retouch":
        """The mean of this and of what was made of the mirrored crop, in which chance lopsidedness cancels."""
        flow, *others = (each.flip(3) for each in vars(mirrored).values())
        theirs = flow * torch.tensor([-1.0, 1.0])[:, None, None], *others
        return Retouch(*((own + other) / 2 for own, other in zip(vars(self).values(), theirs, strict=True)))

    def temper(self, emphasis: float) -> "Retouch":
        """The least change that fools one critic is too little for other eyes, but too much makes a caricature."""
        stretch = sum(each.square().mean((1, 2, 3), keepdim=True) for each in self.find_slopes())
        paint = self.sum_gains().square().mean((1, 2, 3), keepdim=True)
        share = (MOST_EFFORT / (stretch + paint / 2 + 1e-9).sqrt()).clamp(max=emphasis)
        # Fine shading cancels the face's own lines, and more of it would draw them again in reverse.
        fine = share.clamp(max=MOST_FINE_EMPHASIS)
        tint = self.tint * fine + functional.avg_pool2d(self.sum_gains(), 3, 1, 1) * (share - fine)
        # Sharpening, and the very finest shading, would raise a video's noise into flicker.
        shade = (self.shade + functional.avg_pool2d(self.shade, 3, 1, 1)) / 2
        return Retouch(self.flow * share, tint, self.crispness.clamp(max=0) * fine, shade * fine)


class LookNet(nn.Module):
    """Both directions share all but a bias and their last layers."""

    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.to_64, self.to_32, self.to_16 = layer(3, 16, 2), layer(16, 32, 2), layer(32, 48, 2)
        self.to_8, self.whole = layer(48, 64, 2), nn.Sequential(plain_block(64), plain_block(64))
        self.head_places = nn.Parameter(torch.randn(2, 64, 8, 8) * 0.1)
        self.up_16, self.up_32, self.up_64 = UpBlock(64, 48), UpBlock(48, 32), UpBlock(32, 16)
        self.coarse_heads = nn.ModuleList(near_zero_head(32, 6) for _ in range(2))
        self.fine_heads = nn.ModuleList(near_zero_head(16, 4) for _ in range(2))
        self.register_buffer("window", make_oval(SIZE, 0.22, 0.25, 0.54), persistent=False)

    def measure_tone(self, planes: Tensor) -> Tensor:
        return (planes * self.window).mean((2, 3), keepdim=True) / self.window.mean()

    def measure_contrast(self, planes: Tensor) -> Tensor:
        green = planes[:, 1:2]
        features = green - upsample(functional.avg_pool2d(green, 16), 16)
        return self.measure_tone(features.abs()) / (self.measure_tone(green) + BLACK)

    def forward(self, planes: Tensor, direction: int) -> Retouch:
        """From (N, 3, 128, 128) values of 0 to 255."""
        at_64 = self.to_64(remove_tone(planes, self.measure_tone(planes)))
        at_32 = self.to_32(at_64)
        at_16 = self.to_16(at_32)
        at_8 = self.to_8(at_16)
        at_32 = self.up_32(self.up_16(self.whole(at_8 + self.head_places[direction].to(at_8.dtype)), at_16), at_32)
        coarse = functional.avg_pool2d(self.coarse_heads[direction](at_32).float().contiguous(), 3, 1, 1)
        flow, light, colour, crispness = coarse.split([2, 1, 2, 1], 1)
        red, blue = (colour * 0.3).split(1, 1)
        shade = functional.pixel_shuffle(self.fine_heads[direction](self.up_64(at_32, at_64)).float().contiguous(), 2)
        return Retouch(
            flow * FLOW_UNIT,
            (light + torch.cat([red, -(red + blue) / 2, blue], 1)).tanh(),
            (crispness * 2).tanh() * 0.6,
            # Averaging takes out the chequers that a pixel shuffle leaves, which a large photo would show.
            functional.avg_pool2d(functional.pad(shade, (1, 0, 1, 0)), 2, 1).mul(2).tanh() * 0.6,
        )


class Direction(nn.Module):
    def __init__(self, net: LookNet, direction: int, emphasis: float) -> None:
        super().__init__()
        self.net, self.direction, self.emphasis = net, direction, emphasis

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From (N, 128, 128, 3) uint8 to the layers of a `Patch`: face, alpha, detail and flow."""
        planes = pixels.permute(0, 3, 1, 2).float()
        # A hazy face is shown to the network at a usual contrast, and changed less: it hides no mistakes.
        clarity, tone = (self.net.measure_contrast(planes) / LOW_CONTRAST).clamp(0.3, 1), self.net.measure_tone(planes)
        seen = tone + (planes - tone) / clarity
        retouch = self.net(seen, self.direction).average_mirror(self.net(seen.flip(3), self.direction))
        retouch = retouch.temper(self.emphasis)
        flow, tint, shade = retouch.flow * clarity.sqrt(), retouch.tint * clarity, retouch.shade * clarity
        retouch = replace(retouch, flow=flow, tint=tint, shade=shade)
        face, gain, crispness = retouch.paint(planes)
        detail = (gain[:, 1] * crispness[:, 0].clamp(*DETAIL_RANGE)).clamp(max=DETAIL_RANGE[1])
        flow = upsample(retouch.flow, 4).permute(0, 2, 3, 1)
        return face.clamp(0, 255).permute(0, 2, 3, 1), torch.ones_like(detail), detail, flow


class LookCritic(nn.Module):
    """Tells set A from set B from an edit: patch by patch, region by region, and as a whole."""

    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(layer(4, 16, 2), layer(16, 48, 2), layer(48, 64, 2))
        self.head_places = nn.Parameter(torch.randn(64, 14, 12) * 0.1)
        self.near, self.far = layer(64, 64), nn.Sequential(layer(64, 96, 2), layer(96, 96))
        self.near_head, self.far_head = nn.Conv2d(64, 3, 1), nn.Conv2d(96, 6, 1)
        # Hair and earrings would tell the sets apart, and are not the look's to change.
        self.register_buffer("window", make_oval(SIZE, 0.36, 0.43, 0.5)[SEEN_ROWS, SEEN_COLUMNS], persistent=False)

    def forward(self, planes: Tensor, tone: Tensor) -> list[Tensor]:
        seen = remove_tone(planes, tone)
        # Wrinkles and stubble are faint, and would take long to notice unaided.
        seen = torch.cat([seen, high_pass(seen) * 6], 1) * self.window
        cells = self.to_8(seen.contiguous(memory_format=torch.channels_last))
        near = self.near(cells + self.head_places.to(cells.dtype))
        far, whole = self.far_head(self.far(near)).float().split(3, 1)
        return [self.near_head(near).float(), far, whole.mean((2, 3), keepdim=True) * 3]
