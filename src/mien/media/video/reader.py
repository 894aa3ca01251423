"""Decoding a video into frames that can be edited in place."""

import itertools
import logging
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer

from mien.core.geometry import Size, scaling, translation
from mien.errors import FileError, blame
from mien.media.canvas import Canvas, Fill, Frame, Plane, orient_view
from mien.media.colours import BT601, BT709, BT2020, choose_video_colours
from mien.media.video.container import (
    INDEXED,
    MOST_FRAME_PIXELS,
    VIDEO_ERRORS,
    find_picture_stream,
    is_broadcast,
    name_container,
    open_container,
    read_packets,
)
from mien.media.video.formats import MASTERING
from mien.media.video.pyav import TimestampGuesser, is_top_field_first, read_side_data, to_fraction

log = logging.getLogger(__name__)

FULL_RANGE, RGB_MATRIX, BT709_MATRIX = 2, 0, 1  # as numbered by FFmpeg
LUMA_SHARES = {1: BT709, 4: BT601, 5: BT601, 6: BT601, 7: BT709, 9: BT2020, 10: BT2020}
DEPTHS = (8, 10, 12, 16)
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own pass over alpha
MOST_MISSING_SECONDS = 0.5
SEEK_MARGIN = 1  # seconds before the first frame that is wanted
SECONDS_BETWEEN_KEYFRAMES = 10  # at most, in common files; seeks land only on those


@dataclass(frozen=True, eq=False)
class VideoFrame(Frame):
    decoded: av.VideoFrame | None = None
    stretch: float = 1  # how much wider its pixels are than the first frame's


@dataclass(frozen=True)
class Layout:
    """A planar pixel format."""

    bits: int
    chroma: str  # 420, 422 or 444
    alpha: bool = False

    @property
    def name(self) -> str:
        return f"yuv{'a' * self.alpha}{self.chroma}p{f'{self.bits}le' if self.bits > 8 else ''}"


@cache
def find_layout(pixel_format: str) -> Layout:
    """The planar format that loses nothing of `pixel_format`."""
    described = av.VideoFormat(pixel_format, 16, 16)
    bits = next(bits for bits in DEPTHS if bits >= min(described.components[0].bits, 16))
    colour = described.is_rgb or described.has_palette or len(described.components) > 2
    steps = (16 // described.chroma_width(), 16 // described.chroma_height()) if colour else (2, 2)
    chroma = "420" if steps[1] > 1 else "422" if steps[0] > 1 else "444"
    return Layout(bits, chroma, len(described.components) == 4)


@cache
def build_plane_views(
    size_wh: Size, chroma: str, turn: tuple[int, ...], aspect: float
) -> tuple[list[np.ndarray], Size]:
    to_luma, shown_wh = orient_view(size_wh, np.reshape(turn, (2, 2)), aspect)
    across, down = {"420": (2, 2), "422": (2, 1), "444": (1, 1)}[chroma]
    # Chroma samples sit on the left luma column of their pair.
    to_chroma = translation(0.25 * (across - 1), 0) @ scaling(1 / across, 1 / down) @ to_luma
    return [to_luma, to_chroma, to_chroma], shown_wh


def view_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """The planes of a planar frame, each (H, W), to read or to change."""
    kind = np.uint8 if find_layout(frame.format.name).bits == 8 else np.uint16
    return [np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]  # type: ignore[call-overload]


def open_decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    own, tags = stream.codec_context, {name.lower(): text for name, text in stream.metadata.items()}
    if tags.get("alpha_mode") != "1" or own.name not in ALPHA_DECODERS:
        return own
    decoder = av.CodecContext.create(ALPHA_DECODERS[own.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.color_trc, decoder.color_primaries = own.color_trc, own.color_primaries
    return decoder


class Video:
    """An open video file. The output takes the colours of its `first` frame, and is `scale` times as large."""

    def __init__(self, path: Path, scale: int = 1) -> None:
        self.path, self.scale = path, scale
        self.container = open_container(path)
        self.stream = find_picture_stream(self.container, path)
        self.codec, self.decoder = self.stream.codec_context.codec.canonical_name, open_decoder(self.stream)
        self.time_base = to_fraction(self.stream.time_base, Fraction(1, 90000))
        self.rate = to_fraction(self.stream.guessed_rate, Fraction(25))
        self.damaged_at: list[float] = []
        self.reached = 0.0
        entries = self.stream.index_entries
        if (
            name_container(self.container) == "mov"
            and len(entries)
            and entries[-1].pos + entries[-1].size > path.stat().st_size
        ):
            raise FileError(path, "is cut short: its last frames are missing")
        with blame(path, "cannot be decoded", *VIDEO_ERRORS), open_container(path) as container:
            decoder = open_decoder(find_picture_stream(container, path))
            first = next(self.decode(container, decoder), None)
            self.coded_aspect = to_fraction(decoder.sample_aspect_ratio)
        if first is None:
            raise FileError(path, "holds no frame that can be decoded")
        self.damaged_at.clear()
        # Frame threads hide damage, so they are kept for sizes that one core cannot decode in time.
        self.decoder.thread_type = "AUTO" if first.width * first.height > 1920 * 1088 else "NONE"
        self.size_wh, self.pixel_format = (first.width, first.height), first.format.name
        self.stretches = {self.size_wh: 1.0}
        self.stored = self.layout = find_layout(self.pixel_format)  # in the file, and while it is edited
        if first.format.is_rgb and self.codec in MASTERING:  # two more bits bring RGB back unchanged
            self.layout = replace(self.layout, bits=next((bits for bits in DEPTHS if bits > self.stored.bits), 16))
        self.side_data = read_side_data(first)
        self.top_first = first.interlaced_frame and is_top_field_first(first)
        self.first = self.make_planar(first)
        if self.codec == "gif" and view_planes(self.first)[-1].all():  # every GIF is decoded with alpha
            self.stored = replace(self.stored, alpha=False)
        self.pixel_aspect = to_fraction(self.stream.sample_aspect_ratio)
        matrix = self.side_data.get("DISPLAYMATRIX")
        self.display_matrix = struct.unpack("9i", matrix) if matrix else None
        # Any angle may be stored, but cameras store quarter turns and mirrors.
        a, b, _, c, d, *_ = self.display_matrix or (1, 0, 0, 0, 1)
        turn = (a or 1, 0, 0, d or 1) if abs(a) >= abs(b) else (0, c or 1, b, 0)
        self.turn, self.output_wh = tuple(np.sign(turn).tolist()), self.scale_size(self.size_wh)
        shares = LUMA_SHARES.get(self.first.colorspace, BT709 if min(self.size_wh) > 576 else BT601)
        self.colours = choose_video_colours(
            3, self.layout.bits, shares, self.first.color_range == FULL_RANGE, first.color_trc
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    @property
    def seconds(self) -> float | None:
        return self.container.duration / av.time_base if self.container.duration else None

    @property
    def begins(self) -> float:
        """The timestamp that players show as zero."""
        return 0 if is_broadcast(self.container) else max(self.container.start_time or 0, 0) / av.time_base

    def scale_size(self, size_wh: Size) -> Size:
        if math.prod(size_wh) * self.scale**2 > MOST_FRAME_PIXELS:
            raise FileError(self.path, f"would have frames over the limit of 8192 x 8192 pixels at {self.scale}x")
        return size_wh[0] * self.scale, size_wh[1] * self.scale

    def measure_stretch(self, decoder: av.VideoCodecContext) -> float:
        return float(to_fraction(decoder.sample_aspect_ratio) / self.coded_aspect)

    def make_planar(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.format.name.replace("yuvj", "yuv") == self.layout.name:
            frame.make_writable()  # the decoder predicts later frames from its own copy
            return frame
        if frame.format.is_rgb or frame.format.has_palette:
            frame = frame.reformat(format=self.layout.name, dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.colorspace = BT709_MATRIX
            return frame
        return frame.reformat(format=self.layout.name)

    def enlarge(self, frame: VideoFrame, fill: Fill) -> VideoFrame:
        small = frame.decoded
        assert small is not None
        large = small.reformat(*self.scale_size((small.width, small.height)), interpolation="BICUBIC")  # tags, alpha
        # Each field's rows must come to lie between the other's, and not where plain enlarging would put them.
        lead = (self.scale - 1) / 4
        fields = [(slice(0, None, 2), -lead), (slice(1, None, 2), lead)]
        for rows, shift in fields if small.interlaced_frame else [(slice(None), 0)]:
            fill(self.view_rows(small, rows, 0), self.view_rows(large, rows, shift))
        return replace(frame, canvas=self.canvas(large, frame.stretch), decoded=large)

    def view_rows(self, frame: av.VideoFrame, rows: slice, shift: float) -> Canvas:
        """Those rows as a picture of their own, as stored, moved down by `shift`."""
        planes = [samples[rows, :, None] for samples in view_planes(frame)]
        views, size_wh = build_plane_views((frame.width, len(planes[0])), self.layout.chroma, (1, 0, 0, 1), 1.0)
        moved = (translation(0, shift) @ view for view in views)
        return Canvas(tuple(map(Plane, planes, moved)), self.colours, size_wh, 2**self.layout.bits - 1)

    def canvas(self, frame: av.VideoFrame, stretch: float) -> Canvas:
        aspect, planes = float(self.pixel_aspect) * stretch, [samples[..., None] for samples in view_planes(frame)]
        views, shown_wh = build_plane_views((frame.width, frame.height), self.layout.chroma, self.turn, aspect)
        whole = Canvas(tuple(map(Plane, planes, views)), self.colours, shown_wh, 2**self.layout.bits - 1)
        if not frame.interlaced_frame:
            return whole
        top, bottom = whole.view_field(0), whole.view_field(1)
        return replace(top, second_field=bottom) if self.top_first else replace(bottom, second_field=top)

    def seek(self, offset: int, stream: av.VideoStream | None = None) -> None:
        self.container.seek(offset, stream=stream)
        self.decoder.flush_buffers()

    def decode(self, container: InputContainer, decoder: av.VideoCodecContext) -> Iterator[av.VideoFrame]:
        """Frames with rising timestamps. What cannot be decoded is noted and stepped over."""
        period, last = max(round(1 / (self.rate * self.time_base)), 1), None
        guesser = TimestampGuesser()

        def packets() -> Iterator[av.Packet | None]:
            for packet in read_packets(container, list(container.streams)):
                if packet.pts is not None and packet.time_base:
                    self.reached = max(self.reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.is_corrupt:
                    self.damaged_at.append(self.reached)
                if packet.stream.index == self.stream.index:
                    yield packet
            yield None

        for packet in packets():
            frames = None
            with suppress(av.InvalidDataError, av.error.PermissionError):  # type: ignore[attr-defined]
                frames = decoder.decode(packet)
            for frame in frames or ():
                stamp = guesser.guess(frame)
                if stamp is None:
                    stamp = 0 if last is None else last + period
                if (
                    last is not None
                    and self.damaged_at
                    and self.damaged_at[-1] >= last * self.time_base - 1e-6
                    and stamp > last + 2 * period
                ):
                    self.damaged_at.append(float(stamp * self.time_base))  # the end of what was lost
                frame.pts = last = stamp if last is None or stamp > last else last + max(period // 4, 1)
                frame.time_base, frame.duration = self.time_base, frame.duration or period
                if frame.is_corrupt:
                    self.damaged_at.append(float(last * self.time_base))
                yield frame
            if frames is None and last is not None:
                self.damaged_at.append(float(last * self.time_base))

    def frames(self, start: float = -math.inf, end: float = math.inf, *, numbered: bool = True) -> Iterator[VideoFrame]:
        """Those shown from `start` up to `end`, once. Unless they must be `numbered`, earlier ones are not decoded."""
        with blame(self.path, "cannot be decoded", *VIDEO_ERRORS):
            if start > SEEK_MARGIN and not numbered and name_container(self.container) in INDEXED:
                self.seek(int((start - SEEK_MARGIN) / self.time_base), self.stream)
            for index, frame in enumerate(self.decode(self.container, self.decoder)):
                time = float(frame.pts * self.time_base)  # type: ignore[operator]
                if time >= end:
                    break
                if (size_wh := (frame.width, frame.height)) not in self.stretches:
                    self.stretches[size_wh] = self.measure_stretch(self.decoder)
                if time >= start:
                    frame, stretch = self.make_planar(frame), self.stretches[size_wh]
                    yield VideoFrame(self.canvas(frame, stretch), index, time, frame, stretch)
            else:
                self.check_whole()
        if times := self.damaged_at:
            log.warning(
                "%s: is damaged between %.2f s and %.2f s; sound and picture stay in step",
                self.path,
                min(times),
                max(times),
            )

    def sample(self, count: int) -> Iterator[Iterator[VideoFrame]]:
        """About `count` frames from all over the video, as runs of near neighbours. A long one is not decoded whole."""
        seconds = self.seconds or 0
        total = seconds * self.rate
        if total <= 4 * count or seconds < 2 * SECONDS_BETWEEN_KEYFRAMES:
            yield itertools.islice(self.frames(), 0, None, max(round(total / count), 1))
            return
        runs = max(min(int(seconds / SECONDS_BETWEEN_KEYFRAMES), count // 12), 1)
        for run in range(runs):
            with blame(self.path, "cannot be decoded", *VIDEO_ERRORS):
                self.seek(int((self.container.start_time or 0) + seconds * av.time_base * run / runs))
            yield itertools.islice(self.frames(), 0, count // runs * 3, 3)

    def check_whole(self) -> None:
        promised = self.seconds or 0
        if name_container(self.container) in ("matroska", "flv") and self.reached < promised - MOST_MISSING_SECONDS:
            raise FileError(self.path, f"is cut short: it ends at {self.reached:.1f} s of {promised:.1f} s")
