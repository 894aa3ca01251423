"""What the releases of PyAV from 18.0 on do differently, or only some of them offer."""

from fractions import Fraction
from typing import Any

import av
from av.sidedata.sidedata import Type as SideDataType

# Tags that are not UTF-8 keep their bytes. From PyAV 19 they always do, and the option is gone.
EXACT_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
NEWER_SIDE_DATA = range(len(SideDataType), len(SideDataType) + 12)  # which FFmpeg numbers in order


def to_fraction(rational: Any, default: Fraction = Fraction(1)) -> Fraction:
    """PyAV 19 has a type of its own, which is zero where earlier releases give None."""
    return Fraction(rational.numerator, rational.denominator) if rational else default


def rescale(packet: av.Packet, time_base: Any) -> None:
    above = packet.time_base.numerator * time_base.denominator
    below = packet.time_base.denominator * time_base.numerator
    packet.pts, packet.dts, packet.duration = (
        ticks and (2 * ticks * above + below) // (2 * below) for ticks in (packet.pts, packet.dts, packet.duration or 0)
    )
    packet.time_base = time_base


def filter_frame(frame: av.VideoFrame, *filters: tuple[str, str]) -> av.VideoFrame | None:
    """What FFmpeg's filters, each with its options, make of one frame."""
    graph = av.filter.Graph()
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink")).configure()
    graph.vpush(frame)
    try:
        return graph.vpull()
    except av.BlockingIOError:
        return None


def read_side_data(frame: av.VideoFrame) -> dict[str, bytes]:
    try:
        side_data = frame.side_data
    except ValueError:  # before 18.1.1, one kind that PyAV cannot name hides all the others
        known = filter_frame(frame, *(("sidedata", f"mode=delete:type={kind}") for kind in NEWER_SIDE_DATA))
        assert known is not None
        side_data = known.side_data
    return {kind.name: bytes(found) for kind in SideDataType if (found := side_data.get(kind)) is not None}


def is_top_field_first(frame: av.VideoFrame) -> bool:
    return filter_frame(frame, ("select", "eq(interlace_type,TOPFIRST)")) is not None


def find_field_order(stream: av.VideoStream, top_first: bool) -> int:
    """As FFmpeg numbers it. Each order has two spellings, and PyAV 18.0 does not tell the source's."""
    spellings = (2, 4) if top_first else (3, 5)
    own = getattr(stream.codec_context, "field_order", 0)
    return own if own in spellings else spellings[0]


class TimestampGuesser:
    """A decoded frame has two timestamps, and files such as AVI get one wrong: that which more often fails to rise."""

    def __init__(self) -> None:
        self.last: dict[str, int] = {}
        self.faults = {"pts": 0, "dts": 0}

    def guess(self, frame: av.VideoFrame) -> int | None:
        stamps = {name: stamp for name, stamp in (("pts", frame.pts), ("dts", frame.dts)) if stamp is not None}
        for name, stamp in stamps.items():
            self.faults[name] += name in self.last and stamp <= self.last[name]
        self.last |= stamps
        return stamps[min(stamps, key=self.faults.__getitem__)] if stamps else None
