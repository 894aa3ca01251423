"""Frames change size when a call's bandwidth changes or a phone is turned, but an encoder takes one size."""

import math
import re
from contextlib import suppress

import av
import cv2
import numpy as np
from av.bitstream import BitStreamFilterContext

from mien.core.geometry import Size
from mien.errors import blame
from mien.media.video.container import VIDEO_ERRORS, open_container, read_packets, skip_others
from mien.media.video.reader import FULL_RANGE, Video, find_layout, view_planes

SIZE_HEADERS = {"h264": 7, "hevc": 33, "av1": 1}  # the kind of unit that holds the size
JPEG_SIZE = re.compile(rb"\xff[\xc0-\xc2]\x00.{6}", re.DOTALL)
MOST_PADDING = 3  # px that an encoder may need added to a side


def find_full_size(video: Video, start: float, end: float) -> Size:
    """What holds every frame from `start` to `end` unshrunk. Only keyframes with a new header are decoded."""
    if video.stream.codec_context.codec.intra_only and video.codec != "mjpeg":  # a second reading of a huge file
        return video.output_wh
    sizes: dict[bytes, Size] = {}
    shown, header = list[Size](), b""
    with blame(video.path, "cannot be read", *VIDEO_ERRORS), open_container(video.path) as container:
        stream = container.streams[video.stream.index]
        decoder, unit = stream.codec_context, SIZE_HEADERS.get(video.codec)
        assert isinstance(decoder, av.VideoCodecContext)
        skip_others(container, [stream], keyframes_only=True)
        headers = None
        with suppress(av.FFmpegError):  # it refuses headers that decoders forgive
            headers = BitStreamFilterContext(f"filter_units=pass_types={unit}", stream) if unit else None
        for packet in filter(lambda packet: packet.is_keyframe, read_packets(container, [stream])):
            time = (packet.pts or packet.dts or 0) * video.time_base
            if time >= end:
                break
            with suppress(av.FFmpegError):  # damage is reported when the frames are read
                content = bytes(packet)
                own = b"".join(map(bytes, headers.filter(av.Packet(content)))) if headers else content[4:10]
                if video.codec == "mjpeg":
                    own = b"".join(JPEG_SIZE.findall(content))
                if packet.has_sidedata("new_extradata"):
                    own += bytes(packet.get_sidedata("new_extradata"))
                if (header := own or header) not in sizes:
                    decoder.flush_buffers()
                    frames = decoder.decode(packet) + decoder.decode(None)
                    size_wh = round(decoder.width * video.measure_stretch(decoder)), decoder.height
                    # A damaged header can claim any size.
                    is_whole = packet.is_discard or any(not frame.is_corrupt for frame in frames)
                    sizes[header] = size_wh if is_whole else video.size_wh
                shown = [sizes[header]] if time <= start else list({*shown, sizes[header]})
    widths, heights = zip(*shown or [video.size_wh], strict=True)
    return video.scale_size((max(widths), max(heights)))


def find_blacks(frame: av.VideoFrame) -> tuple[int, ...]:
    unit = 2 ** (find_layout(frame.format.name).bits - 8)
    return 0 if frame.color_range == FULL_RANGE else 16 * unit, 128 * unit, 128 * unit, 0


def fit_frame(frame: av.VideoFrame, size_wh: Size, stretch: float) -> av.VideoFrame:
    """As large as fits in its true shape, between black bars. A last row or column is repeated instead."""
    width, height = size_wh
    pad = stretch == 1 and 0 <= width - frame.width <= MOST_PADDING and 0 <= height - frame.height <= MOST_PADDING
    if not pad:
        zoom = min(width / (frame.width * stretch), height / frame.height)
        across, down = (2 * math.ceil(side * zoom / 2) for side in (frame.width * stretch, frame.height))
        inner = (side if full - side > MOST_PADDING else full for side, full in ((across, width), (down, height)))
        frame = frame.reformat(next(inner), next(inner), interpolation="BICUBIC")
    if (frame.width, frame.height) == size_wh:
        return frame
    fitted = frame.reformat(width, height, interpolation="POINT")  # for its time and tags
    x, y = (width - frame.width) // 4 * 2, (height - frame.height) // 8 * 4  # chroma and fields stay in place
    border = cv2.BORDER_REPLICATE if pad else cv2.BORDER_CONSTANT
    for old, new, black in zip(view_planes(frame), view_planes(fitted), find_blacks(frame), strict=False):
        top, left = round(y * new.shape[0] / height), round(x * new.shape[1] / width)
        bottom, right = new.shape[0] - old.shape[0] - top, new.shape[1] - old.shape[1] - left
        new[:] = cv2.copyMakeBorder(old, top, bottom, left, right, border, value=[black])
    return fitted


def flatten_alpha(frame: av.VideoFrame) -> None:
    """Lay it on black, or what was transparent would come to light."""
    *planes, alpha = view_planes(frame)
    opacity = alpha.astype(np.float32) / (2 ** find_layout(frame.format.name).bits - 1)
    for plane, black in zip(planes, find_blacks(frame), strict=False):
        plane[:] = np.rint(black + (plane - np.float32(black)) * cv2.resize(opacity, plane.shape[::-1]))
