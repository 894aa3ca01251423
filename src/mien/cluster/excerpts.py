"""Sending a worker only those bytes of a file that it will read."""

import io
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import av

from mien.core.system import open_scratch_file
from mien.errors import FileError, blame
from mien.media.video.container import INDEXED, VIDEO_ERRORS, name_container
from mien.media.video.pyav import EXACT_TAGS
from mien.media.video.reader import SEEK_MARGIN, Video

BLOCK = 2**16
MOST_BYTES = 2**31
DECODER_DELAY = 40  # packets: 16 for reordering and 16 for threads, at most


class WatchedFile(io.FileIO):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.blocks: set[int] = set()

    def read(self, size: int | None = -1) -> bytes:
        start, content = self.tell(), super().read(size)
        self.blocks.update(range(start // BLOCK, math.ceil((start + len(content)) / BLOCK)))
        return content


@dataclass(frozen=True)
class Excerpt:
    """A file with holes. All else keeps its place, so that FFmpeg finds the same index, tags and timestamps."""

    name: str
    size: int
    blocks: dict[int, bytes]

    @classmethod
    def of_file(cls, path: Path, blocks: Iterable[int] | None = None) -> Self:
        with blame(path, "cannot be read"), path.open("rb") as file:
            size, contents = path.stat().st_size, {}
            wanted = range(math.ceil(size / BLOCK)) if blocks is None else sorted(blocks)
            if len(wanted) * BLOCK > MOST_BYTES:
                raise FileError(path, "cannot be split into the pieces of at most 2 GiB that a cluster takes")
            for block in wanted:
                file.seek(block * BLOCK)
                contents[block] = file.read(BLOCK)
        return cls(str(path), size, contents)

    @classmethod
    def of_video(cls, video: Video, start: float, end: float) -> Self:
        """All that opening the video, and then `frames(start, end, numbered=False)`, would read."""
        if name_container(video.container) not in INDEXED:
            return cls.of_file(video.path)
        with (
            blame(video.path, "cannot be read", *VIDEO_ERRORS),
            WatchedFile(video.path) as file,
            av.open(file, "r", name_container(video.container), **EXACT_TAGS) as container,
        ):
            stream = container.streams[video.stream.index]

            def read_past(time: float) -> None:
                packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
                late = (each for each in packets if not each.is_discard and (each.pts or 0) * video.time_base >= time)
                next(itertools.islice(late, DECODER_DELAY, None), None)

            if start > SEEK_MARGIN:
                read_past(-math.inf)
                container.seek(int((start - SEEK_MARGIN) / video.time_base), stream=stream)
            read_past(end)
        return cls.of_file(video.path, file.blocks)

    @contextmanager
    def laid_out(self) -> Iterator[Path]:
        with open_scratch_file() as path:
            with path.open("r+b") as file:
                file.truncate(self.size)
                for block, content in self.blocks.items():
                    file.seek(block * BLOCK)
                    file.write(content)
            yield path
