"""Opening a video file, and putting its packets on one steady clock."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from mien.errors import FileError, blame
from mien.media.video.pyav import EXACT_TAGS

MOST_FRAME_PIXELS = 8192 * 8192
# Playlists and the like are left out: they would have FFmpeg open other files and addresses.
DEMUXERS = "mov,matroska,avi,mpeg,mpegts,flv,asf,ogg,mxf,dv,ivf,yuv4mpegpipe,rm,gif"
INDEXED = ("mov", "matroska")  # where a seek lands where it was asked to
VIDEO_ERRORS = (av.FFmpegError, MemoryError)


def open_container(path: Path) -> InputContainer:
    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file", "max_pixels": str(MOST_FRAME_PIXELS)}
    with blame(path, "is not a photo or a video that mien can read", *VIDEO_ERRORS):
        return av.open(f"file:{path}", options=options, **EXACT_TAGS)


def name_container(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def find_picture_stream(container: InputContainer, path: Path) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise FileError(path, "holds no picture")
    stream = max(streams, key=lambda each: bool(each.disposition & Disposition.default))
    if stream.codec_context is None:
        raise FileError(path, "holds video in a codec that mien cannot decode")
    if not 0 < stream.codec_context.width * stream.codec_context.height <= MOST_FRAME_PIXELS:
        raise FileError(path, "has frames that are damaged, or over the limit of 8192 x 8192 pixels")
    return stream


def is_broadcast(container: InputContainer) -> bool:
    """These count time from an arbitrary moment, and may start counting again."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)  # type: ignore[operator]


def find_clock_origin(container: InputContainer) -> Fraction:
    return Fraction(container.start_time or 0, av.time_base) if is_broadcast(container) else Fraction(0)


def skip_others(container: InputContainer, streams: Sequence[Stream], *, keyframes_only: bool = False) -> None:
    """Have a file with an index pass over all other packets unread."""
    wanted = {stream.index: Discard.nonkey if keyframes_only else Discard.default for stream in streams}
    for stream in container.streams if name_container(container) in INDEXED else ():
        stream.discard = wanted.get(stream.index, Discard.all)


def read_first_packet(path: Path, stream: Stream) -> bytes:
    with open_container(path) as container:
        return bytes(next(container.demux(container.streams[stream.index])))


def read_packets(container: InputContainer, streams: Sequence[Stream]) -> Iterator[av.Packet]:
    """Packets of `streams`. Where recordings were joined and the clock jumps, all streams are moved together."""
    restarts, shift = is_broadcast(container), -find_clock_origin(container)
    shifts = {stream.index: shift for stream in container.streams}
    ends: dict[int, Fraction] = {}
    wanted = {stream.index for stream in streams}
    for packet in container.demux() if restarts else container.demux(*streams):
        index = packet.stream.index
        if restarts and packet.dts is not None and packet.time_base:
            time = packet.dts * packet.time_base
            if packet.stream.type in ("video", "audio"):
                expected = ends.get(index, time + shift)
                if not -1 < time + shifts[index] - expected < 60:
                    # The first stream to jump sets the shift, and the others take it up when they jump too.
                    shifts[index] = shift = shift if -1 < time + shift - expected < 60 else max(ends.values()) - time
                ends[index] = time + shifts[index] + (packet.duration or 0) * packet.time_base
            ticks = round((shifts[index] if index in ends else shift) / packet.time_base)
            packet.dts += ticks
            packet.pts = None if packet.pts is None else packet.pts + ticks
        if packet.size and index in wanted:
            yield packet
