"""Writing edited frames, with everything else that their source held."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Final, Self

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.stream import Disposition
from av.video.frame import PictureType

from mien.core.settings import Encoding
from mien.media.video.container import VIDEO_ERRORS, find_clock_origin, open_container
from mien.media.video.encoders import add_picture_stream
from mien.media.video.formats import VIDEO_SUFFIXES, VP9, OutputFormat
from mien.media.video.journal import Journal, pack_packet, unpack_packet
from mien.media.video.pyav import EXACT_TAGS, rescale
from mien.media.video.reader import Video, VideoFrame, find_layout
from mien.media.video.side_streams import (
    Copied,
    Cut,
    explain_removal,
    find_telemetry,
    is_rewritten,
    plan_stream,
    read_side_packets,
)
from mien.media.video.sizes import find_full_size, fit_frame, flatten_alpha
from mien.media.video.tags import MENU_NAMES, advance_timecode, keep_safe_tags

log = logging.getLogger(__name__)

ALPHA: Final = "matroska_block_additional"
NAMING_TAGS = {"audio": MENU_NAMES, "subtitle": MENU_NAMES, "attachment": ("filename", "mimetype")}


def make_muxer_options(target: OutputFormat, video: Video, tags: dict[str, str]) -> dict[str, str]:
    options = {"avoid_negative_ts": "disabled"}
    if target.is_quicktime:
        options["strict"] = "unofficial"  # which the boxes of 360-degree video are
        # Late starts are stored in the movie's units, by default too coarse to hold them.
        options["movie_timescale"] = str(video.time_base.denominator * math.ceil(10000 / video.time_base.denominator))
        options["movflags"] = "+faststart" + "+use_metadata_tags" * any("." in name for name in tags)
    return options


def pack_alpha(packet: av.Packet) -> av.Packet:
    """VP9's alpha is side data. Within the packet's own bytes, it passes through journals and between machines."""
    pts, dts, duration, keyframe, colour = pack_packet(packet)
    return unpack_packet(
        (pts, dts, duration, keyframe, colour + bytes(packet.get_sidedata(ALPHA)) + len(colour).to_bytes(4))
    )


def unpack_alpha(packet: av.Packet) -> av.Packet:
    pts, dts, duration, keyframe, content = pack_packet(packet)
    size = int.from_bytes(content[-4:])
    packet, alpha = unpack_packet((pts, dts, duration, keyframe, content[:size])), content[size:-4]
    side_data = PacketSideData(packet_sidedata_type_from_literal(ALPHA), len(alpha))  # type: ignore[call-arg]
    side_data.update(alpha)
    packet.set_sidedata(side_data)
    return packet


class FrameEncoder:
    """From frames to packets, in the source's units and counted from the cut."""

    def __init__(self, stream: av.VideoStream, shift: int) -> None:
        self.stream, self.shift, self.count = stream, shift, 0
        self.durations: dict[int | None, int] = {}
        context = stream.codec_context
        self.size_wh, self.keeps_alpha = (context.width, context.height), find_layout(context.pix_fmt).alpha
        self.packs_alpha = self.keeps_alpha and context.name == VP9

    def prepare(self, frame: VideoFrame) -> av.VideoFrame:
        decoded = frame.decoded
        assert decoded is not None and decoded.pts is not None
        decoded.pts -= self.shift
        decoded.pict_type = PictureType.NONE  # or the encoder would repeat the source's choice of keyframes
        self.durations[decoded.pts] = decoded.duration
        if find_layout(decoded.format.name).alpha and not self.keeps_alpha:
            flatten_alpha(decoded)
        return fit_frame(decoded, self.size_wh, frame.stretch)

    def __call__(self, frame: VideoFrame | None) -> list[av.Packet]:
        """None brings out the last packets."""
        packets = self.stream.encode(self.prepare(frame) if frame else None)
        self.count += frame is not None
        for packet in packets:
            packet.duration = self.durations.pop(packet.pts, 0)
            if self.count < 3:  # too few to reorder, and x265 then gives arbitrary times
                packet.dts = packet.pts
        return list(map(pack_alpha, packets)) if self.packs_alpha else packets


class VideoWriter:
    """Writes to the journal's draft. All that the container cannot hold is settled before the first frame."""

    def __init__(self, video: Video, path: Path, journal: Journal, cut: Cut, encoding: Encoding) -> None:
        self.video, self.path, self.journal, self.cut = video, path, journal, cut
        self.size_wh = find_full_size(video, cut.start, cut.end)
        target, tags = VIDEO_SUFFIXES[path.suffix.lower()], self.carry_tags(video.container.metadata)
        with ExitStack() as opened:
            self.source = opened.enter_context(open_container(video.path))
            options = make_muxer_options(target, video, tags)
            self.output = av.open(f"file:{journal.draft}", "w", target.muxer, container_options=options, **EXACT_TAGS)
            self.output.metadata.update(tags)
            self.side_packets = read_side_packets(self.source, self.add_streams(target, encoding), cut)
            self.copy_chapters()
            opened.pop_all()
        self.side_time, self.last_dts = -math.inf, -math.inf
        self.encode = FrameEncoder(self.picture, cut.ticks(video.time_base))
        self.edited = journal.edited

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()
        with suppress(*VIDEO_ERRORS):  # `finish` has closed it, unless an error is on its way
            self.output.close()

    def carry_tags(self, tags: dict[str, str], also: tuple[str, ...] = ()) -> dict[str, str]:
        rate, first = self.video.rate, (self.video.first.pts or 0) * self.video.time_base
        frames_cut = math.ceil(max(self.cut.start - first, 0) * rate - 0.001)
        return {
            name: advance_timecode(text, frames_cut, rate) if name.lower() == "timecode" else text
            for name, text in keep_safe_tags(tags, also).items()
        }

    def add_streams(self, target: OutputFormat, encoding: Encoding) -> dict[int, Copied]:
        """Return how each stream beside the picture is carried over, by its index in the source."""
        plans, removed, video = {}, defaultdict(list), self.video
        telemetry = find_telemetry(video.path) if self.source.streams.subtitles else set()
        for stream in self.source.streams:
            if stream.index == video.stream.index:
                copy = self.picture = add_picture_stream(self.output, target, video, self.path, encoding, self.size_wh)
            elif reason := explain_removal(stream, target, telemetry):
                if not is_rewritten(stream):
                    removed[reason].append(str(stream.index))
                continue
            else:
                plans[stream.index] = plan_stream(stream, self.output, target, video.path, self.path)
                copy = plans[stream.index].stream
            tags = self.carry_tags(stream.metadata, NAMING_TAGS.get(stream.type, ()))
            copy.metadata.clear()  # an attachment comes with its template's
            copy.metadata.update(tags)
            copy.disposition = (stream.disposition & ~Disposition.multilayer).value  # type: ignore[assignment]
        for reason, indices in removed.items():
            log.warning("%s: is written without %s (stream %s)", self.path, reason, ", ".join(indices))
        return plans

    def copy_chapters(self) -> None:
        chapters, origin = [], find_clock_origin(self.source)
        for chapter in self.source.chapters():
            unit = chapter["time_base"]
            assert unit
            start = max(float(chapter["start"] * unit - origin), self.cut.start)
            end = min(float(chapter["end"] * unit - origin), self.cut.end)
            if start < end or (chapter["start"] == chapter["end"] and start == end):
                times = {
                    "start": round(start / unit) - self.cut.ticks(unit),
                    "end": round(end / unit) - self.cut.ticks(unit),
                }
                chapters.append(chapter | times | {"metadata": keep_safe_tags(chapter["metadata"], MENU_NAMES)})
        self.output.set_chapters(chapters)  # type: ignore[arg-type]

    def begin(self) -> float:
        """Write what an earlier run left, and return the source's time at which to go on."""
        self.output.start_encoding()
        for packet in self.journal.packets():
            self.mux(packet)
        if self.journal.next_pts is None:
            return self.cut.start
        return float((self.journal.next_pts + self.cut.ticks(self.video.time_base)) * self.video.time_base)

    def write(self, frame: VideoFrame, edited: bool) -> None:
        self.add(self.encode(frame), edited)

    def add(self, packets: Iterable[av.Packet], edited: bool) -> None:
        self.edited |= edited
        for packet in packets:
            self.journal.add(packet, self.edited)
            self.mux(packet)

    def mux(self, packet: av.Packet) -> None:
        packet = unpack_alpha(packet) if self.encode.packs_alpha else packet
        assert packet.dts is not None and self.picture.time_base
        packet.stream, packet.time_base = self.picture, self.video.time_base
        rescale(packet, self.picture.time_base)
        # A new encoder's first decoding times can reach back past its predecessor's last.
        packet.dts = self.last_dts = int(max(packet.dts, self.last_dts + 1))
        packet.pts = max(packet.pts or 0, packet.dts)
        self.mux_side_packets(float(packet.dts * self.picture.time_base))
        self.output.mux(packet)

    def mux_side_packets(self, until: float) -> None:
        while self.side_time <= until and (packet := next(self.side_packets, None)) is not None:
            assert packet.dts is not None and packet.time_base
            self.side_time = float(packet.dts * packet.time_base)
            self.output.mux(packet)

    def finish(self) -> None:
        self.add(self.encode(None), self.edited)
        self.mux_side_packets(math.inf)
        self.output.close()
