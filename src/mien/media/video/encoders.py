"""Choosing and setting up the encoder that keeps a video's size, depth and colours."""

import logging
import os
import platform
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import av
from av.codec.codec import find_best_pix_fmt_of_list
from av.codec.context import Flags
from av.container import OutputContainer

from mien.core.geometry import Size
from mien.core.settings import Encoding, check_choice
from mien.core.system import core_count
from mien.errors import FileError, MienError, blame
from mien.media.video.container import VIDEO_ERRORS, name_container, read_first_packet
from mien.media.video.display import copy_display_hints, read_mastering_display
from mien.media.video.formats import H26X, MASTERING, QUICKTIME_MASTERING, VIDEO_SUFFIXES, VP9, OutputFormat
from mien.media.video.pyav import find_field_order
from mien.media.video.reader import FULL_RANGE, RGB_MATRIX, Layout, Video

log = logging.getLogger(__name__)

DEFAULT_QUALITY = 80
QUALITY_UNIT = 118  # FFmpeg's FF_QP2LAMBDA
MOST_THREADS = 6  # each holds frames of its own, and more would only wait for faces
SOFTWARE = tuple(dict.fromkeys(encoder for target in VIDEO_SUFFIXES.values() for encoder in target.pictures))
HARDWARE = tuple(f"{codec}_{maker}" for maker in ("nvenc", "qsv", "amf", "videotoolbox") for codec in ("h264", "hevc"))
INTERLEAVED = {"yuv420p": "nv12", "yuv420p10le": "p010le"}  # the same samples, as graphics chips store them
# FFmpeg picks a kind of DNxHD, whose number is in each frame's header, by its megabits a second.
DNXHD_RATES = {1235: 175, 1237: 115, 1238: 175, 1241: 185, 1242: 120, 1243: 185, 1250: 90, 1251: 90, 1252: 60, 1253: 36}


@dataclass(frozen=True)
class EncoderChoice:
    """An encoder, and what it is to make."""

    encoder: str
    pixel_format: str
    size_wh: Size
    options: dict[str, str] = field(default_factory=dict)


def check_encoder(encoder: str) -> None:
    check_choice("encoder", encoder, (*SOFTWARE, *HARDWARE))
    if encoder not in av.codecs_available:
        raise MienError(f"the encoder {encoder} is absent from this computer's build of PyAV")


def name_codec(encoder: str) -> str:
    return av.Codec(encoder, "w").canonical_name


def list_pixel_formats(encoder: str) -> list[str]:
    return [each.name for each in av.Codec(encoder, "w").video_formats or ()]


def list_profiles(video: Video) -> Iterator[dict[str, str]]:
    """Options that give a master its own profile, and then the nearest."""
    profile = (video.stream.codec_context.profile or "").lower().replace(" ", "_")
    if profile == "dnxhd":
        kind = int.from_bytes(read_first_packet(video.path, video.stream)[40:44])
        yield {"b": f"{DNXHD_RATES.get(kind, 0)}M"}
        yield {"profile": "dnxhr_hq" if video.stored.bits == 8 else "dnxhr_hqx"}  # DNxHD has only a few sizes
    elif profile and video.codec in ("prores", "dnxhd"):
        yield {"profile": "4444xq" if profile == "xq" else profile}
    else:
        yield {}


def list_mastering_codecs(target: OutputFormat, video: Video, size_wh: Size) -> Iterator[EncoderChoice]:
    def match(encoder: str, options: dict[str, str]) -> EncoderChoice:
        best, _ = find_best_pix_fmt_of_list(list_pixel_formats(encoder), video.pixel_format, video.stored.alpha)
        assert best
        return EncoderChoice(encoder, best.name, size_wh, options)

    if video.codec not in MASTERING or not target.mastering:
        return
    own = "prores_ks" if video.codec == "prores" else video.codec
    played = target.muxer != "mov" or video.codec in QUICKTIME_MASTERING or name_container(video.container) == "mov"
    if played and own not in ("rawvideo", "jpeg2000", "apv"):  # which FFmpeg cannot write as they came
        yield from (match(own, options) for options in list_profiles(video))
    yield match(target.mastering, {})


def match_layout(
    encoder: str, layout: Layout, target: OutputFormat, video: Video, size_wh: Size
) -> EncoderChoice | None:
    """If the encoder takes such pixels. The size is rounded up as it needs."""
    if layout.alpha and encoder != "prores_ks":
        vp9 = encoder == VP9 and layout.name == "yuva420p"
        if target.is_quicktime or not (vp9 or encoder == "ffv1"):
            return None
    if encoder == "libx264" and layout.bits > 8 and not video.first.interlaced_frame:
        return None  # few players take deep H.264
    if encoder in (*H26X, *HARDWARE):
        across = 1 if layout.chroma == "444" else 2
        down = (2 if layout.chroma == "420" else 1) * (2 if video.first.interlaced_frame else 1)
        size_wh = size_wh[0] + -size_wh[0] % across, size_wh[1] + -size_wh[1] % down
    # The old names for full range are the same pixels: converting would only cost time.
    same = video.first.format.name if video.first.format.name.replace("yuvj", "yuv") == layout.name else None
    names = (same if encoder in H26X else None, layout.name, INTERLEAVED.get(layout.name))
    return next(
        (EncoderChoice(encoder, name, size_wh) for name in names if name and name in list_pixel_formats(encoder)), None
    )


def list_layouts(target: OutputFormat, video: Video) -> Iterator[tuple[Layout, bool]]:
    """The best first, each with whether a row or a column may be added for it."""
    own = video.stored
    exact = [own, replace(own, chroma="444"), Layout(10, "444", own.alpha)]
    exact += [replace(each, alpha=False) for each in exact]
    # System players take only 4:2:0. Those of Matroska take anything, as do whichever played a source of this kind.
    same_kind = target.is_quicktime == (name_container(video.container) == "mov")
    if target.muxer == "matroska" or (same_kind and video.codec in map(name_codec, target.pictures)):
        yield from ((layout, False) for layout in exact)
    if own.alpha:
        yield from ((Layout(8, "420", True), False), (Layout(10, "444", True), False))
    yield Layout(8 if video.first.interlaced_frame else min(own.bits, 10), "420"), True
    yield from ((layout, False) for layout in exact)  # for a named encoder


def choose_codec(target: OutputFormat, video: Video, path: Path, named: str | None, size_wh: Size) -> EncoderChoice:
    if named and name_codec(named) not in map(name_codec, target.pictures):
        raise FileError(path, f"cannot hold what the encoder {named} writes")
    for choice in list_mastering_codecs(target, video, size_wh):
        if named in (None, choice.encoder) and target.accepts(partial(add_encoder, choice=choice, video=video)):
            if not named and name_codec(choice.encoder) != video.codec:
                log.warning("%s: cannot be written as %s, so it is %s", path, video.codec, name_codec(choice.encoder))
            return choice
    if video.codec in MASTERING and not named:
        log.warning("%s: cannot hold %s, so it is compressed far more; .mov and .mkv keep masters", path, video.codec)
    own = video.stored
    for layout, may_pad in list_layouts(target, video):
        for encoder in [named] if named else target.pictures:
            found = match_layout(encoder, layout, target, video, size_wh)
            if not found or (found.size_wh != size_wh and not may_pad):
                continue
            if layout.bits < own.bits or layout.chroma < own.chroma or layout.alpha != own.alpha:
                flat = ", with what was transparent in black" if layout.alpha != own.alpha else ""
                log.warning("%s: its %s pixels are written as %s%s; .mkv keeps them", path, own.name, layout.name, flat)
            if found.size_wh != size_wh:
                log.warning("%s: is padded to %d x %d, as players need an even size", path, *found.size_wh)
            return found
    raise FileError(path, f"cannot be written by {named}, which does not take {own.name} video of this size")


def make_quality_options(encoder: str, quality: int | None, pixel_rate: float = 0) -> dict[str, str]:
    """`pixel_rate`, in pixels a second, is for encoders that can only aim at a bit rate."""
    loss = 100 - (quality or DEFAULT_QUALITY)
    if encoder == "libx264":
        # A plainer search for motion takes a quarter less time, and half a step of quality makes up for it.
        search = {"partitions": "i8x8,i4x4", "motion-est": "dia"}
        return {"preset": "veryfast", "crf": f"{9.5 + loss * 0.4:g}", **search}
    if encoder == "libx265":
        return {"preset": "veryfast", "crf": f"{10 + loss * 0.4:g}"}
    if encoder == VP9:
        return {"crf": f"{12 + loss * 0.5:.0f}", "deadline": "good", "cpu-used": "5", "row-mt": "1", "g": "240"}
    if encoder == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "1")  # errors only
        return {"crf": f"{12 + loss * 0.5:.0f}", "preset": "10"}
    if encoder.endswith("videotoolbox") and platform.machine() != "arm64":
        # Only Apple silicon has a constant quality. The rate halves in as many steps as x264's does.
        return {"b": f"{pixel_rate * 0.6 / 2 ** (loss / 15):.0f}"}
    step = f"{10 + loss * 0.4:.0f}"
    return {
        "nvenc": {"rc": "vbr", "cq": step, "b": "0"},
        "qsv": {"global_quality": step},
        "amf": {"rc": "cqp", "qp_i": step, "qp_p": step},
        "videotoolbox": {"flags": "+qscale", "global_quality": str((100 - loss) * QUALITY_UNIT)},
    }.get(encoder.partition("_")[2], {})


def make_source_options(encoder: str, video: Video) -> dict[str, str]:
    if encoder == "libx264":
        fields = ":tff=1" if video.top_first else ":bff=1"
        # A short queue gives the look-ahead its own thread at little cost in memory.
        return {"x264-params": "sync-lookahead=3" + (fields if video.first.interlaced_frame else "")}
    if encoder == "libx265":
        # Closed groups let an interrupted run start again at any keyframe. Its `info` lists its threads, and would
        # keep machines with unlike cores from sharing one header.
        options = ["log-level=none", "open-gop=0", "info=0"]
        if display := video.side_data.get("MASTERING_DISPLAY_METADATA"):
            pattern = "master-display=G({},{})B({},{})R({},{})WP({},{})L({},{})"
            options.append(pattern.format(*read_mastering_display(display)))
        if light := video.side_data.get("CONTENT_LIGHT_LEVEL"):
            options.append("max-cll={},{}".format(*struct.unpack_from("2I", light)))
        return {"x265-params": ":".join(options)}
    return {"level": "3", "g": "1"} if encoder == "ffv1" else {}  # as archives ask: checksums, and only keyframes


def configure(stream: av.VideoStream, choice: EncoderChoice, video: Video) -> None:
    context, first = stream.codec_context, video.first
    context.options = make_source_options(choice.encoder, video) | choice.options
    (context.width, context.height), context.pix_fmt = choice.size_wh, choice.pixel_format
    for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
        setattr(context, tag, getattr(first, tag))
    if av.VideoFormat(choice.pixel_format).is_rgb:
        context.colorspace, context.color_range = RGB_MATRIX, FULL_RANGE
    if video.stream.sample_aspect_ratio:
        context.sample_aspect_ratio = video.pixel_aspect
    context.thread_type, context.thread_count = "FRAME", min(core_count() + 1, MOST_THREADS)
    order = find_field_order(video.stream, video.top_first) if first.interlaced_frame else "progressive"
    context.options["field_order"] = str(order)
    if first.interlaced_frame and choice.encoder in ("libx264", "prores_ks", "dnxhd"):
        context.flags |= Flags.interlaced_dct | Flags.interlaced_me
    stream.set_display_matrix(video.display_matrix)


def add_encoder(output: OutputContainer, choice: EncoderChoice, video: Video) -> av.VideoStream:
    stream = output.add_stream(choice.encoder, video.rate, time_base=video.time_base)
    assert isinstance(stream, av.VideoStream)
    configure(stream, choice, video)
    return stream


def add_picture_stream(
    output: OutputContainer,
    target: OutputFormat,
    video: Video,
    path: Path,
    encoding: Encoding,
    size_wh: Size | None = None,
) -> av.VideoStream:
    choice = choose_codec(target, video, path, encoding.encoder, size_wh or video.output_wh)
    options = make_quality_options(
        choice.encoder, encoding.quality, choice.size_wh[0] * choice.size_wh[1] * float(video.rate)
    )
    stream = output.add_stream(choice.encoder, video.rate, time_base=video.time_base)
    assert isinstance(stream, av.VideoStream)
    copy_display_hints(video, stream, choice.size_wh, target, path)
    configure(stream, replace(choice, options=options | choice.options), video)
    name = name_codec(choice.encoder)
    if name == "hevc" and target.is_quicktime:
        stream.codec_context.codec_tag = "hvc1"  # Apple's players take no other
    if video.first.interlaced_frame and choice.encoder != "libx264" and name not in MASTERING:
        log.warning("%s: both fields are kept, but this codec cannot mark them as interlaced", path)
    if choice.encoder in HARDWARE:
        cause = f"cannot be written, as the encoder {choice.encoder} did not start; it needs its chip and driver"
        with blame(path, cause, *VIDEO_ERRORS):
            stream.codec_context.open()
    return stream
