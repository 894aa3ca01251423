"""Between a file's own samples and the 0 to 255 RGB that models see."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

PQ, HLG = 16, 18  # transfer codes of ITU-T H.273
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # red's and blue's shares of luma
SIGNAL = np.linspace(0, 255, 1024)

Samples = Callable[[], np.ndarray]


class Colours:
    """Samples that are an affine function of RGB, given as a (channels, 4) matrix."""

    def __init__(self, encoding: np.ndarray) -> None:
        linear = np.linalg.inv(encoding[:, :3]) if len(encoding) == 3 else np.ones((3, 1)) / encoding[0, :3].sum()
        self.encoding, self.decoding = encoding, np.hstack([linear, -linear @ encoding[:, 3:]])
        self.is_rgb = np.array_equal(encoding, np.eye(3, 4))

    def to_rgb(self, samples: np.ndarray) -> np.ndarray:
        if self.is_rgb:
            return samples
        rgb = cv2.transform(samples, self.decoding)
        return rgb if rgb.dtype == np.uint8 else rgb.clip(0, 255).astype(np.uint8)

    def from_rgb(self, rgb: np.ndarray, under: Samples) -> np.ndarray:
        """Float samples for float RGB. `under` gives the samples that they will replace."""
        return cv2.transform(rgb, self.encoding).reshape(*rgb.shape[:2], -1)


class HighRangeColours(Colours):
    """HDR, seen through a tone curve that can be undone."""

    def __init__(self, encoding: np.ndarray, transfer: int) -> None:
        super().__init__(encoding)
        signal = SIGNAL / 255
        # Light as a multiple of diffuse white, from the curves of ITU-R BT.2100.
        if transfer == PQ:
            root = signal ** (1 / 78.84375)
            light = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578) * 10000 / 203
        else:
            upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            light = (np.where(signal < 0.5, signal**2 / 3, upper) / 0.265) ** 1.2
        self.shown = 255 * (light / np.hypot(light, 0.9)) ** (1 / 2.2)

    def signal(self, samples: np.ndarray) -> np.ndarray:
        return cv2.transform(samples.astype(np.float32), self.decoding)

    def to_rgb(self, samples: np.ndarray) -> np.ndarray:
        steps = (self.signal(samples) * (len(SIGNAL) / 255)).astype(np.intp)
        return self.shown.round().astype(np.uint8).take(steps, mode="clip")

    def from_rgb(self, rgb: np.ndarray, under: Samples) -> np.ndarray:
        # A model's white must not become the brightest light that the format can hold.
        signal = np.minimum(np.interp(rgb, self.shown, SIGNAL), self.signal(under()).max())
        return super().from_rgb(signal.astype(np.float32), under)


class InkColours(Colours):
    """CMYK. New pixels keep the picture's own share of black ink, so that its profile treats them alike."""

    def __init__(self) -> None:
        super().__init__(np.eye(3, 4))

    def to_rgb(self, samples: np.ndarray) -> np.ndarray:
        paper = 255 - samples.astype(np.float32)
        return (paper[..., :3] * paper[..., 3:] / 255).round().astype(np.uint8)

    def from_rgb(self, rgb: np.ndarray, under: Samples) -> np.ndarray:
        black = cv2.GaussianBlur(under()[..., 3].astype(np.float32), (0, 0), len(rgb) / 32)
        clear = np.maximum(255 - black, rgb.max(axis=2).clip(1))[..., None]
        return 255 - np.dstack([rgb * 255 / clear, clear])


def _with_transfer(encoding: np.ndarray, transfer: int) -> Colours:
    return HighRangeColours(encoding, transfer) if transfer in (PQ, HLG) else Colours(encoding)


@cache
def choose_photo_colours(channels: int, peak: int, transfer: int = 0) -> Colours:
    if channels == 4:
        return InkColours()
    encoding = np.eye(3, 4) if channels == 3 else np.array([[0.299, 0.587, 0.114, 0]])
    return _with_transfer(encoding * peak / 255, transfer)


@cache
def choose_video_colours(
    channels: int, bits: int, shares: tuple[float, float], full_range: bool, transfer: int
) -> Colours:
    red, blue = shares
    luma = np.array([red, 1 - red - blue, blue])
    rows = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]) / 255
    unit = 2 ** (bits - 8)
    spans = np.full((3, 1), 2**bits - 1) if full_range else np.array([[219], [224], [224]]) * unit
    offsets = np.array([[0 if full_range else 16], [128], [128]]) * unit
    return _with_transfer(np.hstack([rows * spans, offsets])[:channels], transfer)
