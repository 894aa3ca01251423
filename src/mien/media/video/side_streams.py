"""The streams that travel with the picture: sound, subtitles and attachments."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from mien.errors import FileError
from mien.media.photo.metadata import PRIVATE_NAME
from mien.media.video.container import steady_packets
from mien.media.video.encoders import Wrapper
from mien.media.video.pyav import rescale

log = logging.getLogger(__name__)

# The muxer writes these afresh.
STALE_TAGS = (
    "encoder",
    "duration",
    "bps",
    "number_of_",
    "_statistics_",
    "major_brand",
    "minor_version",
    "compatible_brands",
)
MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True)
class Cut:
    """The stretch of the source to keep, in seconds. Its start becomes the output's zero."""

    start: float = -math.inf
    end: float = math.inf

    def ticks(self, time_base: Fraction) -> int:
        return round(Fraction(max(self.start, 0)) / time_base)


def public_tags(tags: dict[str, str]) -> dict[str, str]:
    return {
        name: text
        for name, text in tags.items()
        if not PRIVATE_NAME.search(name) and not name.lower().startswith(STALE_TAGS)
    }


def can_copy(stream: Stream, wrapper: Wrapper) -> bool:
    """Muxers know what they take only when they write a header, so one is written."""
    try:
        with av.open(io.BytesIO(), "w", wrapper.muxer) as trial:
            trial.add_stream_from_template(stream)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True


class Copied:
    def __init__(self, source: Stream, output: OutputContainer) -> None:
        self.stream: Any = output.add_stream_from_template(source)

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        return [packet]

    def flush(self) -> list[av.Packet]:
        return []


class RecodedSound(Copied):
    def __init__(self, source: av.AudioStream, output: OutputContainer, encoder: str) -> None:
        rates = av.Codec(encoder, "w").audio_rates or ()
        self.source, self.written = source, None
        self.stream = output.add_stream(encoder, source.rate if source.rate in rates else 48000)
        self.stream.layout = {1: "mono", 2: "stereo", 6: "5.1"}.get(source.channels, f"{source.channels}c")
        self.stream.bit_rate = 96_000 * source.channels
        self.graph: av.filter.Graph | None = None

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        frames = []
        with suppress(av.InvalidDataError):
            frames = self.source.codec_context.decode(packet)
        for frame in frames:
            if self.graph is None:
                self.graph = av.filter.Graph()
                origin = self.graph.add_abuffer(
                    None, frame.sample_rate, frame.format, frame.layout, time_base=packet.time_base
                )
                # Gaps are filled with silence, or what follows them would come early.
                steps = (self.graph.add("aresample", "async=1:min_hard_comp=0.02"), self.graph.add("abuffersink"))
                self.graph.link_nodes(origin, *steps).configure()
            self.graph.push(frame)
        return self.drain()

    def drain(self) -> list[av.Packet]:
        packets = []
        with suppress(av.BlockingIOError, av.EOFError):
            while self.graph:
                packets += self.stream.encode(self.graph.pull())
        return packets

    def flush(self) -> list[av.Packet]:
        if self.graph:
            self.graph.push(None)
        return self.drain() + self.stream.encode(None)


class RecodedSubtitles(Copied):
    def __init__(self, source: Any, output: OutputContainer, encoder: str) -> None:
        self.decoder = source.codec_context
        self.decoder.open(strict=False)
        self.stream = output.add_stream(encoder, time_base=MILLISECOND)
        self.stream.codec_context.subtitle_header = self.decoder.subtitle_header

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        cues = self.decoder.decode2(packet)
        if not cues:
            return []
        result = self.stream.codec_context.encode_subtitle(cues)
        result.pts = result.dts = packet.pts
        result.duration, result.time_base = packet.duration, packet.time_base
        return [result]


def plan_stream(source: Stream, output: OutputContainer, wrapper: Wrapper, path: Path) -> Copied | None:
    if source.type == "attachment" and can_copy(source, wrapper):
        return Copied(source, output)
    if source.type not in ("audio", "subtitle"):
        # Data streams hold GPS tracks, and other pictures would show the face unedited.
        if source.type == "attachment" or (
            source.type == "video" and not source.disposition & Disposition.attached_pic
        ):
            log.warning("%s: %s stream %d is left out", path, source.type, source.index)
        return None
    if source.codec_context is None:
        log.warning("%s: %s stream %d is in an unknown codec and is left out", path, source.type, source.index)
        return None
    if can_copy(source, wrapper):
        return Copied(source, output)
    name, encoder = (
        source.codec_context.codec.canonical_name,
        wrapper.sound if source.type == "audio" else wrapper.subtitles,
    )
    if source.codec_context.codec.bitmap_sub:
        raise FileError(path, f"cannot hold {name} subtitles, which are pictures; write .mkv")
    log.warning(
        "%s: cannot hold %s, so %s stream %d is re-encoded as %s", path, name, source.type, source.index, encoder
    )
    if isinstance(source, av.AudioStream):
        return RecodedSound(source, output, encoder)
    return RecodedSubtitles(source, output, encoder)


def within(packet: av.Packet, cut: Cut) -> bool:
    """Move the packet to the output's clock, and say whether any of it is left."""
    assert packet.pts is not None and packet.time_base
    first, last = packet.pts * packet.time_base, (packet.pts + (packet.duration or 0)) * packet.time_base
    if first >= cut.end or (last <= cut.start and first < cut.start):
        return False
    if packet.stream.type == "subtitle":
        first, last = max(first, cut.start), min(last, cut.end)  # type: ignore[assignment]
        packet.pts, packet.duration = round(first / packet.time_base), round((last - first) / packet.time_base)
        packet.dts = packet.pts
    ticks = cut.ticks(packet.time_base)
    packet.pts, packet.dts = packet.pts - ticks, (packet.pts if packet.dts is None else packet.dts) - ticks
    return True


def companion_packets(source: InputContainer, plans: dict[int, Copied], cut: Cut) -> Iterator[av.Packet]:
    """In the source's order, ready to mux."""
    streams = [source.streams[index] for index in plans if source.streams[index].type != "attachment"]
    last: dict[int, int] = {}

    def ready(packets: list[av.Packet], plan: Copied) -> Iterator[av.Packet]:
        for packet in packets:
            packet.stream = plan.stream
            assert packet.dts is not None and packet.time_base and plan.stream.time_base
            rescale(packet, plan.stream.time_base)
            # Damage can send a stream's clock backwards, which muxers refuse.
            if packet.dts <= last.get(plan.stream.index, -math.inf) and plan.stream.type == "audio":
                packet.pts = packet.dts = last[plan.stream.index] + 1
            last[plan.stream.index] = packet.dts
            yield packet

    for packet in steady_packets(source, streams) if streams else ():
        plan = plans[packet.stream.index]
        if packet.pts is not None and within(packet, cut):
            yield from ready(plan.convert(packet), plan)
    for plan in plans.values():
        yield from ready(plan.flush(), plan)
