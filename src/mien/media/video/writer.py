"""Writing edited frames, with everything else that their source held."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import av
from av.video.frame import PictureType

from mien.core.settings import EditSettings
from mien.media.video.container import VIDEO_ERRORS, clock_origin, open_container
from mien.media.video.encoders import VIDEO_SUFFIXES, Wrapper, add_picture_stream
from mien.media.video.journal import Journal
from mien.media.video.pyav import EXACT_TAGS, rescale
from mien.media.video.reader import Video, VideoFrame
from mien.media.video.side_streams import Cut, companion_packets, plan_stream, public_tags


def muxer_options(wrapper: Wrapper, video: Video, tags: dict[str, str]) -> dict[str, str]:
    options = {"avoid_negative_ts": "disabled"}
    if wrapper.muxer in ("mp4", "mov"):
        # Late starts are stored in the movie's units, by default too coarse to hold them.
        options["movie_timescale"] = str(video.time_base.denominator * math.ceil(10000 / video.time_base.denominator))
        options["movflags"] = "+faststart" + "+use_metadata_tags" * any("." in name for name in tags)
    return options


class FrameEncoder:
    """From frames to packets, in the source's units and counted from the cut."""

    def __init__(self, stream: av.VideoStream, shift: int) -> None:
        self.stream, self.shift = stream, shift
        self.durations: dict[int | None, int] = {}

    def __call__(self, frame: VideoFrame | None) -> list[av.Packet]:
        """None brings out the last packets."""
        if (decoded := frame.decoded if frame else None) is not None:
            assert decoded.pts is not None
            decoded.pts -= self.shift
            decoded.pict_type = PictureType.NONE  # or the encoder would repeat the source's choice of keyframes
            self.durations[decoded.pts] = decoded.duration
        packets = self.stream.encode(decoded)
        for packet in packets:
            packet.duration = self.durations.pop(packet.pts, 0)
        return packets


class VideoWriter:
    """Writes to the journal's draft. All that the container cannot hold is settled before the first frame."""

    def __init__(self, video: Video, path: Path, journal: Journal, cut: Cut, settings: EditSettings) -> None:
        wrapper, tags = VIDEO_SUFFIXES[path.suffix.lower()], public_tags(video.container.metadata)
        self.video, self.path, self.journal, self.cut = video, path, journal, cut
        self.size_wh = video.output_wh
        self.source = open_container(video.path)
        self.output = av.open(
            f"file:{journal.draft}",
            "w",
            wrapper.muxer,
            container_options=muxer_options(wrapper, video, tags),
            **EXACT_TAGS,
        )
        self.output.metadata.update(tags)
        plans = {}
        for stream in self.source.streams:
            if stream.index == video.stream.index:
                copy = self.picture = add_picture_stream(self.output, wrapper, video, path, settings)
            elif plan := plan_stream(stream, self.output, wrapper, path):
                copy, plans[stream.index] = plan.stream, plan
            else:
                continue
            copy.metadata.update(public_tags(stream.metadata))
            copy.disposition = stream.disposition.value  # type: ignore[assignment]
        self.copy_chapters()
        self.companions = companion_packets(self.source, plans, cut)
        self.companion_time, self.last_dts = -math.inf, -math.inf
        self.encode = FrameEncoder(self.picture, cut.ticks(video.time_base))
        self.edited = journal.edited

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()
        with suppress(*VIDEO_ERRORS):  # `finish` has closed it, unless an error is on its way
            self.output.close()

    def copy_chapters(self) -> None:
        chapters, origin = [], clock_origin(self.source)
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
                chapters.append(chapter | times)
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
        assert packet.dts is not None and self.picture.time_base
        packet.stream, packet.time_base = self.picture, self.video.time_base
        rescale(packet, self.picture.time_base)
        # A new encoder's first decoding times can reach back past its predecessor's last.
        packet.dts = self.last_dts = int(max(packet.dts, self.last_dts + 1))
        packet.pts = max(packet.pts or 0, packet.dts)
        self.mux_companions(float(packet.dts * self.picture.time_base))
        self.output.mux(packet)

    def mux_companions(self, until: float) -> None:
        while self.companion_time <= until and (packet := next(self.companions, None)) is not None:
            assert packet.dts is not None and packet.time_base
            self.companion_time = float(packet.dts * packet.time_base)
            self.output.mux(packet)

    def finish(self) -> None:
        self.add(self.encode(None), self.edited)
        self.mux_companions(math.inf)
        self.output.close()
