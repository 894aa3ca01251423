"""What tells a player how to show the picture: HDR levels, colour profile, crop, projection and stereo layout.

PyAV can only copy these from one stream to another. So they are spelt as the boxes of a tiny MP4 file, which FFmpeg
reads into a stream, and then writes in each container's own way.
"""

import io
import logging
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.bitstream import BitStreamFilterContext
from av.stream import Disposition

from mien.core.geometry import Size
from mien.media.photo.boxes import make_box
from mien.media.video.formats import QUICKTIME_MASTERING, OutputFormat
from mien.media.video.reader import Video

log = logging.getLogger(__name__)

CODEC_TAGS = {"h264": b"avc1", "hevc": b"hvc1", "vp9": b"vp09", "av1": b"av01", "prores": b"apcn", "dnxhd": b"AVdh"}
CODEC_TAGS |= {"ffv1": b"FFV1", "cfhd": b"CFHD", "v210": b"v210", "qtrle": b"rle ", "png": b"png "}
CHANGING_HDR = ("DYNAMIC_HDR_PLUS", "DOVI_RPU_BUFFER", "DYNAMIC_HDR_VIVID")
WHOLE_SPHERE, CUBE, PART_OF_SPHERE, HALF_SPHERE, FLAT = range(5)  # FFmpeg's projections
STEREO_MODES, ONE_VIEW = {(1, 0): 2, (2, 0): 1}, (0, 8)  # from FFmpeg's side by side and top over bottom to MP4's
VERSION = bytes(4)


def read_ratios(content: bytes, *units: int) -> list[int]:
    ratios = struct.iter_unpack("2i", content[: 8 * len(units)])
    return [round(above * unit / (below or 1)) for (above, below), unit in zip(ratios, units, strict=True)]


def read_mastering_display(content: bytes) -> list[int]:
    """Green, blue, red and white as x and y, then the most and the least light: HEVC's order and units."""
    values = read_ratios(content, *[50000] * 8, 10000, 10000)
    return [*values[2:6], *values[:2], *values[6:8], values[9], values[8]]


def spell_projection(content: bytes) -> bytes | None:
    kind, yaw, pitch, roll, left, top, right, bottom, padding = struct.unpack_from("4i5I", content)
    if kind == HALF_SPHERE:
        left = right = 2**30  # a quarter of the way round
    if kind >= FLAT:
        return b"" if kind == FLAT else None
    cube = make_box(b"cbmp", VERSION, struct.pack(">2I", 0, padding))
    sphere = make_box(b"equi", VERSION, struct.pack(">4I", top, bottom, left, right))
    pose = make_box(b"prhd", VERSION, struct.pack(">3i", yaw, pitch, roll))
    shape = make_box(b"proj", pose, cube if kind == CUBE else sphere)
    return make_box(b"sv3d", make_box(b"svhd", VERSION, b"\0"), shape)


def spell_crop(video: Video) -> bytes:
    """PyAV 18 does not tell it, so it is read from a header that FFmpeg writes for the source's stream."""
    header = io.BytesIO()
    muxer = "mov" if video.codec in QUICKTIME_MASTERING else "mp4"
    with suppress(ValueError, av.FFmpegError), av.open(header, "w", muxer, {"movflags": "empty_moov"}) as trial:
        trial.add_stream_from_template(video.stream, opaque=True)
        trial.start_encoding()
    if not (content := header.getvalue().partition(struct.pack(">I4s", 40, b"clap"))[2][:32]):
        return b""
    ratios = struct.iter_unpack(">2i", content)  # the width, the height and the centre's offset
    return make_box(b"clap", *(struct.pack(">2i", above * video.scale, below) for above, below in ratios))


def spell_hints(video: Video, size_wh: Size, target: OutputFormat) -> Iterator[tuple[str, bytes | None]]:
    """Each hint's name, and its box, or None if `target` cannot be given it."""
    found = video.side_data
    if content := found.get("MASTERING_DISPLAY_METADATA"):
        yield "its mastering display", make_box(b"mdcv", struct.pack(">8H2I", *read_mastering_display(content)))
    if content := found.get("CONTENT_LIGHT_LEVEL"):
        yield "its light levels", make_box(b"clli", struct.pack(">2H", *struct.unpack_from("2I", content)))
    if content := found.get("AMBIENT_VIEWING_ENVIRONMENT"):
        box = make_box(b"amve", struct.pack(">I2H", *read_ratios(content, 10000, 50000, 50000)))
        yield "the ambient light that it was graded for", box if target.is_quicktime else None
    if content := found.get("ICC_PROFILE"):
        yield "its ICC profile", make_box(b"colr", b"prof", content) if target.is_quicktime else None
    if box := spell_crop(video):
        yield "its crop", box if size_wh == video.output_wh else None
    if content := found.get("SPHERICAL"):
        yield "its 360-degree projection", spell_projection(content)
    if (content := found.get("STEREO3D")) and (packing := struct.unpack_from("2i", content))[0] not in ONE_VIEW:
        if packing in STEREO_MODES:
            yield "its stereo layout", make_box(b"st3d", VERSION, bytes([STEREO_MODES[packing]]))
        elif target.is_quicktime or "stereo_mode" not in video.stream.metadata:
            yield "its stereo layout", None
    if video.stream.disposition & Disposition.multilayer:
        yield "the second eye of its spatial video", None
    if any(kind in found for kind in CHANGING_HDR):
        yield "its Dolby Vision or HDR10+ hints (it stays HDR)", None


def copy_display_hints(video: Video, stream: av.VideoStream, size_wh: Size, target: OutputFormat, path: Path) -> None:
    """This resets the encoder's other parameters, so it comes before them."""
    tag, boxes = CODEC_TAGS.get(stream.codec_context.codec.canonical_name), b""
    for name, box in spell_hints(video, size_wh, target):
        if box is None or (box and tag is None):
            log.warning("%s: is written without %s", path, name)
        boxes += box or b""
    if not (tag and boxes):
        return
    if target.muxer == "mov" and (b"sv3d" in boxes or b"st3d" in boxes):
        log.warning("%s: only Apple's players will see that it is 360-degree or stereo; all do in .mp4", path)
    description = make_box(b"stsd", VERSION, struct.pack(">I", 1), make_box(tag, struct.pack(">24x2H50x", *size_wh)))
    # FFmpeg opens a file without frames only if one of its tracks needs none.
    movie = make_box(b"moov", make_box(b"trak"), make_box(b"trak", description, boxes))
    with av.open(io.BytesIO(movie), "r", "mov") as template:
        BitStreamFilterContext("null", template.streams[1], stream)
    stream.codec_context.codec_tag, stream.codec_context.framerate = "\0" * 4, video.rate
