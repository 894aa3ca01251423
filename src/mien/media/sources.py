"""Telling photos from videos, and finding them in folders."""

from collections.abc import Iterator
from pathlib import Path

from mien.errors import FileError, blame
from mien.media.canvas import Frame
from mien.media.photo.reader import photo_format, read_photo
from mien.media.photo.writer import PHOTO_SUFFIXES

OTHER_MEDIA_SUFFIXES = [
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".mpg",
    ".mpeg",
    ".mts",
    ".m2ts",
    ".flv",
    ".wmv",
    ".3gp",
    ".ogv",
    ".mxf",
    ".vob",
]
# Cameras and file managers keep small copies here, and edits would take them for photos.
STRAY_SUFFIXES = (".thm", ".lrv", ".c2pa")
STRAY_FOLDERS = ("@eaDir", "__MACOSX")


def media_kind(path: Path) -> str:
    """Pillow's name for a photo's format, in upper case, or FFmpeg's for a video's, in lower case."""
    with blame(path, "cannot be read"):
        if not path.exists():
            raise FileError(path, "does not exist")
        if not path.is_file():
            raise FileError(path, "is not an ordinary file")
        if not path.stat().st_size:
            raise FileError(path, "is empty")
    if kind := photo_format(path):
        return kind
    from mien.media.video.container import kind_of, open_container, picture_stream

    with open_container(path) as container:
        picture_stream(container, path)
        return kind_of(container)


def is_photo(kind: str) -> bool:
    return kind.isupper()


def looks_like_media(path: Path) -> bool:
    """A file named as media counts even when broken, so that it is reported. Any other must open."""
    suffix = path.suffix.lower()
    if suffix in PHOTO_SUFFIXES or suffix in OTHER_MEDIA_SUFFIXES:
        return True
    try:
        return suffix not in STRAY_SUFFIXES and bool(media_kind(path))
    except FileError:
        return False


def media_in(source: Path) -> list[Path]:
    """A file itself, or the photos and videos anywhere under a folder."""
    if not source.is_dir():
        return [source]
    found = [
        path
        for path in sorted(source.rglob("*"))
        if not any(part.startswith(".") or part in STRAY_FOLDERS for part in path.relative_to(source).parts)
        and not path.is_dir()
        and looks_like_media(path)
    ]
    if not found:
        raise FileError(source, "holds no photo or video")
    return found


def frames_of(path: Path) -> Iterator[Frame]:
    if is_photo(media_kind(path)):
        yield from read_photo(path).frames()
    else:
        from mien.media.video.reader import Video

        with Video(path) as video:
            yield from video.frames()
