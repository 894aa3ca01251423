"""Writing a new, silent video from square pictures."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from mien.media.colours import BT709, choose_video_colours
from mien.media.video.encoders import make_quality_options
from mien.media.video.formats import OutputFormat
from mien.media.video.reader import view_planes

BT709_CODE, SRGB_CODE, LIMITED_RANGE = 1, 13, 1


def convert_to_planes(rgb: np.ndarray) -> list[np.ndarray]:
    samples = cv2.transform(rgb, choose_video_colours(3, 8, BT709, False, BT709_CODE).encoding)
    luma, *chroma = cv2.split(samples)
    return [luma, cv2.resize(cv2.merge(chroma), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)]


def write_clip(
    path: Path,
    target: OutputFormat,
    pictures: Iterable[Sequence[np.ndarray]],
    size: int,
    fps: float,
    quality: int | None,
) -> None:
    """`pictures` are as `convert_to_planes` gives them."""
    encoder, options = target.pictures[0], {"movflags": "+faststart"} if target.is_quicktime else {}
    with av.open(f"file:{path}", "w", target.muxer, container_options=options) as output:
        stream = output.add_stream(
            encoder,
            Fraction(fps).limit_denominator(1001),
            make_quality_options(encoder, quality),
            width=size,
            height=size,
        )
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = BT709_CODE
        codec.color_trc, codec.color_range, codec.thread_type = SRGB_CODE, LIMITED_RANGE, "FRAME"
        for luma, chroma in pictures:
            frame = av.VideoFrame(size, size, "yuv420p")
            for plane, samples in zip(view_planes(frame), (luma, *cv2.split(chroma)), strict=True):
                plane[:] = samples
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
