"""The streams that travel with the picture: sound, subtitles and attachments."""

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
from av.stream import Discard, Disposition, Stream

from mien.errors import FileError
from mien.media.video.container import open_container, read_first_packet, read_packets, skip_others
from mien.media.video.formats import OutputFormat
from mien.media.video.pyav import rescale
from mien.media.video.tags import is_telemetry

log = logging.getLogger(__name__)

FONT_SIGNATURES = (b"\0\1\0\0", b"OTTO", b"true", b"ttcf", b"wOFF", b"wOF2")
RARE_AAC = ("Main", "SSR", "LTP")
OLDER_MPEG_LAYERS = tuple(bytes([0xFF, second]) for second in range(0xE0, 0x100) if second & 4)
CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}  # each takes any smaller one without mixing
LONGEST_PRIMING = 0.1  # seconds that a decoder needs before the first sound that is heard
MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True)
class Cut:
    """The stretch of the source to keep, in seconds. Its start becomes the output's zero."""

    start: float = -math.inf
    end: float = math.inf

    def ticks(self, time_base: Fraction) -> int:
        return round(Fraction(max(self.start, 0)) / time_base)


class Copied:
    def __init__(self, source: Stream, output: OutputContainer) -> None:
        self.stream: Any = output.add_stream_from_template(source)

    def admit(self, packet: av.Packet) -> bool:
        """An edit list marks what its author cut out, and a muxer forgets the mark."""
        return not packet.is_discard

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        return [packet]

    def flush(self) -> list[av.Packet]:
        return []


class CopiedSound(Copied):
    def __init__(self, source: Stream, output: OutputContainer) -> None:
        super().__init__(source, output)
        self.priming_from = (source.start_time or 0) - LONGEST_PRIMING / float(source.time_base or 1)
        self.was_cut, self.heard_until = False, -math.inf

    def admit(self, packet: av.Packet) -> bool:
        start, length = packet.pts or 0, packet.duration or 0
        if packet.is_discard:
            self.was_cut |= start < self.priming_from or self.heard_until > -math.inf
            return not self.was_cut
        # Whole packets overlap at each join, and players that play them end to end would fall behind.
        if self.was_cut and self.heard_until - start > length / 2:
            return False
        self.heard_until = (max(self.heard_until, start) if self.was_cut else start) + length
        return True


class RecodedSound(Copied):
    def __init__(self, source: Any, output: OutputContainer, encoder: str) -> None:
        self.decoder, codec = source.codec_context, av.Codec(encoder, "w")
        rate = self.decoder.sample_rate if self.decoder.sample_rate in (codec.audio_rates or ()) else 48000
        channels = min(count for count in CHANNEL_LAYOUTS if count >= self.decoder.channels)
        # Whole numbers would have the level turned down, to leave room for mixing.
        samples = next(each.name for each in codec.audio_formats or () if each.name.startswith("flt"))
        self.stream = output.add_stream(encoder, rate)
        context = self.stream.codec_context
        context.layout, context.format, context.bit_rate = CHANNEL_LAYOUTS[channels], samples, 96_000 * channels
        self.wanted = f"sample_fmts={samples}:sample_rates={rate}:channel_layouts={CHANNEL_LAYOUTS[channels]}"
        self.graph: av.filter.Graph | None = None
        self.kind: tuple[int, str, str] | None = None

    def admit(self, packet: av.Packet) -> bool:
        return True  # the decoder leaves out what was cut

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        frames, packets = [], []
        with suppress(av.InvalidDataError):
            frames = self.decoder.decode(packet)
        for frame in frames:
            kind = frame.sample_rate, frame.format.name, frame.layout.name
            if kind != self.kind:  # a broadcast changes between stereo and surround
                packets += self.push(None)
                self.graph, self.kind = av.filter.Graph(), kind
                origin = self.graph.add_abuffer(None, *kind, time_base=packet.time_base)
                # Gaps are filled with silence, or what follows them would come early.
                steps = ("aresample", "async=1:min_hard_comp=0.02"), ("aformat", self.wanted), ("abuffersink", None)
                self.graph.link_nodes(origin, *(self.graph.add(*step) for step in steps)).configure()
            packets += self.push(frame)
        return packets

    def push(self, frame: av.AudioFrame | None) -> list[av.Packet]:
        packets = []
        if self.graph:
            self.graph.push(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    packets += self.stream.encode(self.graph.pull())
        return packets

    def flush(self) -> list[av.Packet]:
        return self.push(None) + self.stream.encode(None)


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


def find_telemetry(path: Path) -> set[int]:
    """The subtitle streams that are a camera's log."""
    with open_container(path) as container:
        streams = [each for each in container.streams.subtitles if each.codec_context]
        cues: dict[int, list[bytes]] = {each.index: [] for each in streams if each.codec_context.codec.text_sub}
        skip_others(container, streams)
        for packet in container.demux(*streams) if cues else ():
            length = 2 if packet.stream.codec_context.name == "mov_text" else 0  # bytes that come before the text
            cues.get(packet.stream.index, []).append(bytes(packet)[length:])
    return {index for index, texts in cues.items() if is_telemetry(texts)}


def explain_removal(source: Any, target: OutputFormat, telemetry: set[int]) -> str | None:
    """What a stream is, if that means that it must be left out."""
    if source.type == "video":
        picture = "a cover picture" if source.disposition & Disposition.attached_pic else "a second picture"
        return f"{picture}, which would stay unedited"
    if source.type == "attachment":
        if not source.data.startswith(FONT_SIGNATURES):
            return "an attachment that is not a font, and may show faces unedited"
        return None if target.muxer == "matroska" else "a font, which only .mkv can hold"
    if source.type not in ("audio", "subtitle") or source.index in telemetry:
        return "telemetry or other data, which can tell where the video was made"
    return None if source.codec_context else f"{source.type} in an unknown codec"


def identify_codec(source: Any, origin: Path) -> str:
    """Precisely enough to tell whether players have it."""
    name, profile = source.codec_context.codec.canonical_name, source.codec_context.profile
    # MP4 has one label for all three layers of MPEG sound. Two bits of each frame tell them apart.
    if name == "mp3" and read_first_packet(origin, source).startswith(OLDER_MPEG_LAYERS):
        return "mp1 or mp2"
    return f"aac {profile}" if name == "aac" and profile in RARE_AAC else name


def plan_stream(source: Any, output: OutputContainer, target: OutputFormat, origin: Path, path: Path) -> Copied:
    """Copy the stream if the players of `target` play it, and else encode it again."""
    if source.type == "attachment":
        return Copied(source, output)
    context, is_sound = source.codec_context, source.type == "audio"
    name, encoder = identify_codec(source, origin), target.sound if is_sound else target.subtitles
    played = not is_sound or name in target.sounds
    if played and target.accepts(lambda trial: trial.add_stream_from_template(source)):
        return CopiedSound(source, output) if is_sound else Copied(source, output)
    if context.codec.bitmap_sub:
        raise FileError(path, f"cannot hold {name} subtitles, which are pictures; write .mkv")
    if is_sound and context.channels > max(CHANNEL_LAYOUTS):
        raise FileError(path, f"cannot hold {context.channels} channels of {name}; .mov and .mkv take PCM as it is")
    message = "%s: its players lack %s, so %s stream %d is re-encoded as %s"
    log.warning(message, path, name, source.type, source.index, encoder)
    return RecodedSound(source, output, encoder) if is_sound else RecodedSubtitles(source, output, encoder)


def is_rewritten(source: Stream) -> bool:
    """A muxer makes its own tracks of timecode and of chapters. FFmpeg has read the latter, and skips it."""
    return source.type == "data" and ("timecode" in source.metadata or source.discard == Discard.all)


def move_into_cut(packet: av.Packet, cut: Cut) -> bool:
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


def read_side_packets(source: InputContainer, plans: dict[int, Copied], cut: Cut) -> Iterator[av.Packet]:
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

    for packet in read_packets(source, streams) if streams else ():
        plan = plans[packet.stream.index]
        if packet.pts is not None and plan.admit(packet) and move_into_cut(packet, cut):
            yield from ready(plan.convert(packet), plan)
    for plan in plans.values():
        yield from ready(plan.flush(), plan)
