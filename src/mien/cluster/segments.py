"""Where a video is divided."""

import itertools
import logging
import math

from mien.errors import blame
from mien.media.video.container import INDEXED, VIDEO_ERRORS, name_container, open_container
from mien.media.video.reader import SEEK_MARGIN, Video

log = logging.getLogger(__name__)

SEGMENT_SECONDS = 10
OVERLAP = 0.5  # seconds on each side of a join in which both segments follow faces
SHORTEST = 3 * OVERLAP

Span = tuple[float, float]


def divide_video(video: Video, start: float, end: float) -> list[Span]:
    """Each begins just so far after a keyframe that its worker decodes nothing before that one."""
    first, last = max(start, video.begins), min(end, video.begins + (video.seconds or 0))
    if name_container(video.container) not in INDEXED:
        if last - first > 2 * SEGMENT_SECONDS:
            log.warning("%s: goes to one worker whole, as only MP4, MOV, MKV and WebM can be divided", video.path)
        return [(start, end)]
    joins = [first]
    with blame(video.path, "cannot be read", *VIDEO_ERRORS), open_container(video.path) as container:
        stream = container.streams[video.stream.index]
        for number in range(1, math.ceil((last - first) / SEGMENT_SECONDS)):
            container.seek(int((first + number * SEGMENT_SECONDS) / video.time_base), stream=stream)
            keyframe = next(container.demux(stream)).pts
            if keyframe is not None:
                join = float((keyframe + 1) * video.time_base) + SEEK_MARGIN + OVERLAP
                if joins[-1] + max(SHORTEST, SEGMENT_SECONDS / 4) < join < last - SHORTEST:
                    joins.append(join)
    return list(itertools.pairwise([start, *joins[1:], end]))
