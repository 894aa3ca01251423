"""AVIF of more than 8 bits, through FFmpeg's codecs: Pillow stops at 8, and OpenCV has no AVIF on Windows."""

import io
import os
import struct
from typing import Any

import av
import cv2
import numpy as np

from mien.media.colours import BT601, BT709, BT2020, choose_video_colours
from mien.media.photo.boxes import Container, Item, encode_container, read_container
from mien.media.photo.heif import ALPHA, NCLX, get_property, get_role, pick_properties

BITS = 10  # the most that the encoder takes
# By the codes of ITU-T H.273: of matrices, and of the primaries from which one matrix is derived.
IDENTITY, DERIVED = 0, 12
LUMA_SHARES, DERIVED_SHARES = {1: BT709, 9: BT2020}, {1: BT709, 9: BT2020, 12: (0.229, 0.0793)}
FULL_RANGE = 2  # as FFmpeg numbers it


def view_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    rows = [np.frombuffer(plane, "<u2").reshape(plane.height, -1) for plane in frame.planes]  # type: ignore[call-overload]
    return [each[:, : plane.width] for each, plane in zip(rows, frame.planes, strict=True)]


def decode_tile(tile: Item, nclx: bytes, grey: bool) -> np.ndarray:
    decoder: Any = av.CodecContext.create("libdav1d", "r")
    frame = [*decoder.decode(av.Packet(tile.data)), *decoder.decode(None)][-1]
    coded = frame.color_primaries, frame.colorspace, frame.color_range == FULL_RANGE
    primaries, matrix, full_range = struct.unpack_from(">H2xHB", nclx) if nclx else coded
    shares = DERIVED_SHARES.get(primaries, BT709) if matrix == DERIVED else LUMA_SHARES.get(matrix, BT601)
    bits, planes = frame.format.components[0].bits, view_planes(frame)[: 1 if grey else 3]
    samples = np.dstack([cv2.resize(plane.astype(np.float32), (frame.width, frame.height)) for plane in planes])
    if matrix == IDENTITY and len(planes) == 3:
        rgb = samples[..., [2, 0, 1]] * (255 / (2**bits - 1))
    else:
        colours = choose_video_colours(len(planes), bits, shares, bool(full_range), 0)
        rgb = np.atleast_3d(cv2.transform(samples, colours.decoding))[..., : len(planes)]
    return np.rint(rgb * 257).clip(0, 65535).astype(np.uint16)


def decode_item(item: Item, grey: bool) -> np.ndarray:
    is_grid = item.kind == b"grid"
    tiles = [decode_tile(each, get_property(item, NCLX), grey) for each in item.references.get(b"dimg", [item])]
    columns = item.data[3] + 1 if is_grid else 1
    width, height = struct.unpack_from(">II", item.properties[b"ispe"], 4)
    whole = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    return whole[:height, :width]


def decode_avif(container: Container) -> np.ndarray:
    """(H, W, channels) uint16, with any alpha last."""
    samples = decode_item(container.primary, grey=False)
    for item in container.find_referring(b"auxl", container.primary):
        if get_role(item) in ALPHA:
            alpha = decode_item(item, grey=True)
            if b"prem" in container.primary.references:
                samples = (samples * np.float32(65535) / alpha.clip(1)).clip(0, 65535).astype(np.uint16)
            return np.dstack([samples, alpha])
    return samples


def encode_item(samples: np.ndarray, code_points: tuple[int, int], quality: int) -> Item:
    os.environ.setdefault("SVT_LOG", "1")  # errors only
    height, width = samples.shape[:2]
    rgb = np.broadcast_to(samples, (height, width, 3)) / np.float32(257)
    frame = av.VideoFrame(width, height, "yuv420p10le")
    planes = cv2.split(cv2.transform(rgb, choose_video_colours(3, BITS, BT601, True, 0).encoding))
    for target, plane in zip(view_planes(frame), planes, strict=True):
        target[:] = np.rint(cv2.resize(plane, target.shape[::-1], interpolation=cv2.INTER_AREA)).clip(0, 2**BITS - 1)
    with av.open(file := io.BytesIO(), "w", "avif") as output:
        options = {"crf": str(max(round((100 - quality) * 0.63), 1)), "preset": "8", "svtav1-params": "avif=1"}
        stream = output.add_stream("libsvtav1", 1, options, width=width, height=height, pix_fmt="yuv420p10le")
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.color_range, stream.codec_context.colorspace = FULL_RANGE, 6
        stream.codec_context.color_primaries, stream.codec_context.color_trc = code_points
        output.mux([*stream.encode(frame), *stream.encode(None)])
    container = read_container(file.getvalue())
    assert container
    return container.primary


def encode_avif(
    pixels: np.ndarray, alpha: np.ndarray | None, code_points: tuple[int, int], template: bytes, quality: int
) -> bytes:
    """`template` is an 8-bit AVIF with the same metadata, and with alpha if there is any."""
    container = read_container(template)
    assert container
    for item in container.items:
        if item.kind == b"av01":
            deep = encode_item(
                pixels if item is container.primary or alpha is None else alpha[..., None], code_points, quality
            )
            item.data = deep.data
            item.properties |= pick_properties(deep, b"ispe", b"av1C", b"pixi")
    return encode_container(container)
