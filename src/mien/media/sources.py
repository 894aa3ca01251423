"""Telling photos from videos, and finding them in folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from mien.core.failures import attempt
from mien.errors import FileError, blame
from mien.media.canvas import Frame
from mien.media.photo.reader import PHOTO_FORMATS, read_photo, read_photo_format
from mien.media.photo.unsupported import RAW_SUFFIXES, UnsupportedFormatError
from mien.media.photo.writer import PHOTO_SUFFIXES

MEDIA_SUFFIXES = {
    *PHOTO_SUFFIXES,
    *RAW_SUFFIXES,
    *(".jxl", ".jp2", ".jxr", ".psd", ".xcf", ".exr", ".hdr", ".tga", ".ppm", ".pgm", ".pcx", ".qoi", ".dpx", ".bpg"),
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".flv", ".wmv", ".3gp"),
    *(".ogv", ".mxf", ".vob", ".dv", ".braw", ".r3d", ".crm", ".h264", ".h265", ".hevc", ".mjpeg"),
}
# Cameras and file managers keep small copies here, and edits would take them for photos.
STRAY_SUFFIXES = (".thm", ".lrv", ".c2pa")
STRAY_FOLDERS = ("@eaDir", "__MACOSX")


def read_kind(path: Path) -> str:
    """Pillow's name for a photo's format, in upper case, or FFmpeg's for a video's, in lower case."""
    with blame(path, "cannot be read"):
        if not path.exists():
            raise FileError(path, "does not exist")
        if path.is_dir():
            os.scandir(path).close()  # which says why, if it cannot be read
            if path.is_symlink():
                raise FileError(path, "is a link to a folder, which is followed only if it is named as an input")
        if not path.is_file():
            raise FileError(path, "is not an ordinary file")
        if not path.stat().st_size:
            raise FileError(path, "is empty")
    if kind := read_photo_format(path):
        return kind
    from mien.media.video.container import find_picture_stream, name_container, open_container

    with open_container(path) as container:
        find_picture_stream(container, path)
        return name_container(container)


def is_photo(kind: str) -> bool:
    return kind in PHOTO_FORMATS


def looks_like_media(path: Path) -> bool:
    """A file named as media counts even when broken, so that it is reported. Any other must open."""
    suffix = path.suffix.lower()
    if suffix in MEDIA_SUFFIXES:
        return True
    if suffix in STRAY_SUFFIXES:
        return False
    return isinstance(attempt(lambda: read_kind(path), path), str | UnsupportedFormatError)


def list_media(source: Path) -> list[Path]:
    """A file itself, or the photos and videos anywhere under a folder.

    Subfolders that are links or cannot be read are listed too, so that `read_kind` says why they are left out.
    """
    if not os.path.isdir(source):  # noqa: PTH112 (pathlib raises where it may not look)
        return [source]
    found: list[Path] = []
    for parent, folders, files in os.walk(source, onerror=lambda error: found.append(Path(error.filename))):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in STRAY_FOLDERS]
        found.extend(filter(os.path.islink, (Path(parent, name) for name in folders)))
        found.extend(filter(looks_like_media, (Path(parent, name) for name in files if not name.startswith("."))))
    if not found:
        raise FileError(source, "holds no photo or video")
    return sorted(found)


def decode_frames(path: Path) -> Iterator[Frame]:
    if is_photo(read_kind(path)):
        yield from read_photo(path).frames()
    else:
        from mien.media.video.reader import Video

        with Video(path) as video:
            yield from video.frames()
