"""Choosing and setting up the encoder that keeps a video's size, depth and colours."""

import logging
import os
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import av
from av.codec.context import Flags
from av.container import OutputContainer

from mien.core.geometry import Size
from mien.core.settings import EditSettings, check_choice
from mien.core.system import core_count
from mien.errors import FileError, MienError, blame
from mien.media.video.container import VIDEO_ERRORS
from mien.media.video.reader import Layout, Video

log = logging.getLogger(__name__)

DEFAULT_QUALITY = 80
QUALITY_UNIT = 118  # FFmpeg's FF_QP2LAMBDA
MOST_THREADS = 6  # each holds frames of its own, and more would only wait for faces
CHANGING_HDR = ("DYNAMIC_HDR_PLUS", "DOVI_RPU_BUFFER", "DYNAMIC_HDR_VIVID")


@dataclass(frozen=True)
class Wrapper:
    """A kind of output file, and the encoders that it takes."""

    muxer: str
    pictures: tuple[str, ...]
    sound: str
    subtitles: str


MP4 = Wrapper("mp4", ("libx264", "libx265", "libvpx-vp9", "libsvtav1"), "aac", "mov_text")
VIDEO_SUFFIXES = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": Wrapper("mov", ("libx264", "libx265", "prores_ks"), "aac", "mov_text"),
    ".mkv": Wrapper("matroska", ("libx264", "libx265", "libvpx-vp9", "ffv1"), "aac", "ass"),
    ".webm": Wrapper("webm", ("libvpx-vp9", "libsvtav1"), "libopus", "webvtt"),
}


SOFTWARE = tuple(dict.fromkeys(encoder for wrapper in VIDEO_SUFFIXES.values() for encoder in wrapper.pictures))
HARDWARE = tuple(f"{codec}_{maker}" for maker in ("nvenc", "qsv", "amf", "videotoolbox") for codec in ("h264", "hevc"))
INTERLEAVED = {"yuv420p": "nv12", "yuv420p10le": "p010le"}  # the same samples, as graphics chips store them


def check_encoder(encoder: str) -> None:
    check_choice("encoder", encoder, (*SOFTWARE, *HARDWARE))
    if encoder not in av.codecs_available:
        raise MienError(f"the encoder {encoder} is absent from this computer's build of PyAV")


def pixel_format(encoder: str, layout: Layout) -> str | None:
    offered = {each.name for each in av.Codec(encoder, "w").video_formats or ()}
    return next((name for name in (layout.name, INTERLEAVED.get(layout.name)) if name in offered), None)


def takes(encoder: str, layout: Layout, video: Video) -> bool:
    width, height = video.output_wh
    odd = (width % 2 and layout.chroma != "444") or (height % 2 and layout.chroma == "420")
    if encoder in ("libx264", "libx265", *HARDWARE) and (odd or layout.alpha):
        return False
    if encoder == "libx264" and layout.bits > 8 and not video.first.interlaced_frame:
        return False  # few players take deep H.264
    if encoder == "libvpx-vp9" and layout.alpha:
        return False  # FFmpeg's own decoder would not read the alpha back
    return pixel_format(encoder, layout) is not None


def choose(wrapper: Wrapper, video: Video, path: Path, named: str | None) -> tuple[str, Layout]:
    if named and av.Codec(named, "w").id not in {av.Codec(each, "w").id for each in wrapper.pictures}:
        raise FileError(path, f"cannot hold what the encoder {named} writes")
    own = video.layout
    layouts = [own, replace(own, chroma="444"), Layout(10, "444", own.alpha)]
    last_resort = Layout(min(own.bits, 10), "420")
    for layout in [*layouts, *(replace(each, alpha=False) for each in layouts), last_resort]:
        for encoder in [named] if named else wrapper.pictures:
            if takes(encoder, layout, video):
                if layout.bits < own.bits or layout.chroma < own.chroma or layout.alpha != own.alpha:
                    log.warning(
                        "%s: cannot hold %s pixels, so they are written as %s; .mkv can", path, own.name, layout.name
                    )
                return encoder, layout
    if named:
        raise FileError(path, f"cannot be written by {named}, which does not take {own.name} video of this size")
    raise FileError(path, f"cannot hold {own.name} video; write .mkv")


def static_hdr(side_data: dict[str, bytes]) -> list[str]:
    """x265's options for the mastering display and the light levels."""
    options = []
    if display := side_data.get("MASTERING_DISPLAY_METADATA"):
        numbers = struct.unpack_from("20i", display)
        values = [above / (below or 1) for above, below in zip(numbers[::2], numbers[1::2], strict=True)]
        red, green, blue, white = (f"({values[at] * 50000:.0f},{values[at + 1] * 50000:.0f})" for at in (0, 2, 4, 6))
        options.append(f"master-display=G{green}B{blue}R{red}WP{white}L({values[9] * 1e4:.0f},{values[8] * 1e4:.0f})")
    if light := side_data.get("CONTENT_LIGHT_LEVEL"):
        options.append("max-cll={},{}".format(*struct.unpack_from("2I", light)))
    return options


def quality_options(encoder: str, quality: int | None) -> dict[str, str]:
    loss = 100 - (quality or DEFAULT_QUALITY)
    if encoder == "libx264":
        # A plainer search for motion takes a quarter less time, and half a step of quality makes up for it.
        search = {"partitions": "i8x8,i4x4", "motion-est": "dia"}
        return {"preset": "veryfast", "crf": f"{9.5 + loss * 0.4:g}", **search}
    if encoder == "libx265":
        return {"preset": "veryfast", "crf": f"{10 + loss * 0.4:g}"}
    if encoder == "libvpx-vp9":
        return {"crf": f"{12 + loss * 0.5:.0f}", "deadline": "good", "cpu-used": "5", "row-mt": "1", "g": "240"}
    if encoder == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "1")  # errors only
        return {"crf": f"{12 + loss * 0.5:.0f}", "preset": "10"}
    step = f"{10 + loss * 0.4:.0f}"
    return {
        "nvenc": {"rc": "vbr", "cq": step, "b": "0"},
        "qsv": {"global_quality": step},
        "amf": {"rc": "cqp", "qp_i": step, "qp_p": step},
        "videotoolbox": {"flags": "+qscale", "global_quality": str((100 - loss) * QUALITY_UNIT)},
    }.get(encoder.partition("_")[2], {})


def source_options(encoder: str, video: Video) -> dict[str, str]:
    if encoder == "libx264":
        fields = ":tff=1" if video.top_first else ":bff=1"
        # A short queue gives the look-ahead its own thread at little cost in memory.
        return {"x264-params": "sync-lookahead=3" + fields * video.first.interlaced_frame}
    if encoder == "libx265":
        # Closed groups let an interrupted run start again at any keyframe. Its `info` lists its threads, and would
        # keep machines with unlike cores from sharing one header.
        return {"x265-params": ":".join(["log-level=none", "open-gop=0", "info=0", *static_hdr(video.side_data)])}
    return {}


def add_picture_stream(
    output: OutputContainer,
    wrapper: Wrapper,
    video: Video,
    path: Path,
    settings: EditSettings,
    size_wh: Size | None = None,
) -> av.VideoStream:
    encoder, layout = choose(wrapper, video, path, settings.encoder)
    first, options = video.first, quality_options(encoder, settings.quality) | source_options(encoder, video)
    stream = output.add_stream(encoder, video.rate, options, time_base=video.time_base)
    assert isinstance(stream, av.VideoStream)
    codec = stream.codec_context
    codec.width, codec.height = size_wh or video.output_wh
    # The old names for full range are the same pixels: converting would only cost time.
    same = first.format.name.replace("yuvj", "yuv") == layout.name and encoder in ("libx264", "libx265")
    codec.pix_fmt = first.format.name if same else pixel_format(encoder, layout)
    for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
        setattr(codec, tag, getattr(first, tag))
    if video.stream.sample_aspect_ratio:
        codec.sample_aspect_ratio = video.pixel_aspect
    codec.thread_type, codec.thread_count = "FRAME", min(core_count() + 1, MOST_THREADS)
    if codec.codec.canonical_name == "hevc" and wrapper.muxer != "matroska":
        codec.codec_tag = "hvc1"  # Apple's players take no other
    if first.interlaced_frame and encoder == "libx264":
        codec.flags |= Flags.interlaced_dct | Flags.interlaced_me
        codec.options["field_order"] = "tt" if video.top_first else "bb"
    elif first.interlaced_frame:
        log.warning("%s: both fields are kept, but this codec cannot mark them as interlaced", path)
    if any(kind in video.side_data for kind in CHANGING_HDR) or (static_hdr(video.side_data) and encoder != "libx265"):
        log.warning("%s: stays HDR, but without some tone-mapping hints, which this encoder cannot write", path)
    stream.set_display_matrix(video.display_matrix)
    if encoder in HARDWARE:
        with blame(
            path,
            f"cannot be written, as the encoder {encoder} did not start; it needs its chip and driver",
            *VIDEO_ERRORS,
        ):
            codec.open()
    return stream
