"""dlib's face recogniser (King 2017; CC0) as a teacher, run by PyTorch several times as fast as by dlib.

Its weights are read from the `face_recognition_models` package, and are no part of any model that it teaches.
"""

import importlib.util
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.core.face import Framing
from mien.core.geometry import warp
from mien.errors import MienError

# The eye corners and the base of the nose, where dlib's face chips have them with a padding of a quarter.
CHIP_POINTS = (
    (45, 0.8596, 0.2135),
    (42, 0.6461, 0.229),
    (36, 0.1206, 0.2137),
    (39, 0.3341, 0.2291),
    (33, 0.4901, 0.6278),
)
FRAMING = Framing(150, tuple((index, (x + 0.25) / 1.5, (y + 0.25) / 1.5) for index, x, y in CHIP_POINTS))
MEAN_RGB = np.array([122.782, 117.001, 104.298], np.float32)
HALVING_BLOCKS = 3, 7, 10, 13
BLOCKS = 14


def find_weights() -> Path:
    # The package cannot be imported without pkg_resources, so only its folder is looked up.
    package = importlib.util.find_spec("face_recognition_models")
    if package is None or package.origin is None:
        raise MienError("the teacher needs dlib's weights; run: pip install face_recognition_models")
    return Path(package.origin).parent / "models" / "dlib_face_recognition_resnet_model_v1.dat"


def read_integer(stream: io.BytesIO) -> int:
    return int.from_bytes(stream.read(stream.read(1)[0]), "little")


def read_parameters(content: bytes) -> Iterator[Tensor]:
    """Each layer's values, flat, from the input on. In dlib's format they follow the layer's name."""
    stream = io.BytesIO(content)
    for name in re.finditer(rb"\x01(\x05con_\d|\x07affine_|\x04fc_\d)", content):
        stream.seek(name.end())
        if b"fc" in name[0]:
            read_integer(stream), read_integer(stream)  # its outputs and inputs
        _version, *shape = (read_integer(stream) for _ in range(5))
        yield torch.from_numpy(np.frombuffer(stream.read(4 * int(np.prod(shape))), "<f4").copy())


class DlibTeacher:
    def __init__(self) -> None:
        *layers, self.projection = read_parameters(find_weights().read_bytes())
        self.convolutions: list[tuple[Tensor, Tensor]] = []
        for values, affine in zip(layers[::2], layers[1::2], strict=True):
            scale, shift = affine.chunk(2)
            width, kernel = len(scale), 3 if self.convolutions else 7
            weight = values[:-width].reshape(width, -1, kernel, kernel) * scale[:, None, None, None]
            weight = weight.contiguous(memory_format=torch.channels_last)
            self.convolutions.append((weight, values[-width:] * scale + shift))

    def embed(self, image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """128 numbers for a face in an RGB picture. One person's lie within 0.6 of each other."""
        chip = warp(image, FRAMING.matrix(landmarks), (FRAMING.size, FRAMING.size))
        features = torch.from_numpy((chip[None] - MEAN_RGB) / 256).permute(0, 3, 1, 2)
        features = functional.max_pool2d(functional.conv2d(features, *self.convolutions[0], stride=2).relu_(), 3, 2)
        for block in range(BLOCKS):
            first, second = self.convolutions[2 * block + 1 : 2 * block + 3]
            halves = block in HALVING_BLOCKS
            change = functional.conv2d(features, *first, stride=2 if halves else 1, padding=0 if halves else 1)
            change = functional.conv2d(change.relu_(), *second, padding=1)
            if halves:
                # dlib adds tensors of unlike shape as if both were padded with zeros.
                features = functional.avg_pool2d(features, 2)
                rim = features.shape[2] - change.shape[2]
                change = functional.pad(change, (0, rim, 0, rim))
                features = functional.pad(features, (0, 0, 0, 0, 0, change.shape[1] - features.shape[1]))
            features = change.add_(features).relu_()
        return (features.mean((0, 2, 3)) @ self.projection.reshape(-1, 128)).numpy()
