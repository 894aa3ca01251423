"""ICC profiles for colour spaces that a file only names, since not every format can name them."""

import struct
from collections.abc import Sequence

import numpy as np

from mien.media.colours import HLG, PQ

D65, D50_XYZ = (0.3127, 0.329), np.array([0.9642, 1, 0.8249])
# The x and y of white, red, green and blue.
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
ADOBE_RGB, ADOBE_GAMMA = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256
# By the codes of ITU-T H.273. Any other is shown as sRGB is.
PRIMARIES = {
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6, PQ: 2.2, HLG: 2.2}  # for HDR, that of the picture once it is tone-mapped
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def encode_xyz(xyz: np.ndarray) -> bytes:
    return b"XYZ \0\0\0\0" + np.rint(xyz * 2**16).astype(">i4").tobytes()


def make_profile(chromaticities: Sequence[float], gamma: float | None, grey: bool) -> bytes | None:
    """A version 2 display profile. No `gamma` means sRGB's curve. sRGB itself needs none, and nonsense gets none."""
    if len(chromaticities) != 8 or not all(0 < each < 1 for each in chromaticities) or not 0.1 < (gamma or 2.2) < 10:
        return None
    if (grey or np.allclose(chromaticities, SRGB, atol=0.002)) and abs((gamma or 2.2) - 2.2) < 0.03:
        return None
    x, y = np.array(chromaticities, float).reshape(4, 2).T
    white, primaries = np.hsplit(np.array([x, y, 1 - x - y]) / y, [1])
    adaptation = np.linalg.inv(BRADFORD) @ np.diag(BRADFORD @ D50_XYZ / (BRADFORD @ white[:, 0])) @ BRADFORD
    colourants = adaptation @ primaries * (np.linalg.pinv(primaries) @ white).T
    signal = np.linspace(0, 1, 1024)
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    points = np.rint([gamma * 256] if gamma else light * 65535).astype(">u2")
    curve = b"curv" + struct.pack(">4xI", len(points)) + points.tobytes()
    name = b"Colour space of the source\0"
    tags = {
        b"desc": b"desc" + struct.pack(">4xI", len(name)) + name + bytes(78),
        b"cprt": b"text\0\0\0\0No copyright\0",
        b"wtpt": encode_xyz(D50_XYZ),
    }
    if grey:
        tags[b"kTRC"] = curve
    else:
        for channel, xyz in zip((b"r", b"g", b"b"), colourants.T, strict=True):
            tags |= {channel + b"XYZ": encode_xyz(xyz), channel + b"TRC": curve}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    kinds = b"mntr" + (b"GRAY" if grey else b"RGB ") + b"XYZ "
    header = struct.pack(">I4xI12s6H4s28x", start + len(body), 0x02100000, kinds, 2000, 1, 1, 0, 0, 0, b"acsp")
    return (header + encode_xyz(D50_XYZ)[8:]).ljust(128, b"\0") + table + body


def make_coded_profile(code_points: tuple[int, int], grey: bool = False) -> bytes | None:
    return make_profile(PRIMARIES.get(code_points[0], SRGB), GAMMAS.get(code_points[1]), grey)
