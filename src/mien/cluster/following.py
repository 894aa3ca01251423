"""The faces of a video, segment by segment, as one machine would have followed them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from mien.analysis.face_file import FoundFaces
from mien.cluster.excerpts import Excerpt
from mien.cluster.joins import Joiner
from mien.cluster.segments import OVERLAP, Span, divide_video
from mien.cluster.tasks import count_frames, follow_faces, identify_faces
from mien.cluster.workers import Tasks
from mien.jobs.pipeline import Listed
from mien.media.video.reader import Video


class Segment(NamedTuple):
    span: Span
    widened: Span  # by the overlaps with its neighbours
    excerpt: object  # as shared with the cluster


Followed = tuple[Segment, list[FoundFaces]]  # whose frames are not yet numbered


def share_segments(tasks: Tasks, video: Video, start: float, end: float) -> Iterator[Segment]:
    for span in divide_video(video, start, end):
        widened = max(span[0] - OVERLAP, start), min(span[1] + OVERLAP, end)
        yield Segment(span, widened, tasks.share(Excerpt.of_video(video, *widened)))


def follow_segments(tasks: Tasks, video: Video, start: float, end: float, about: object = None) -> Iterator[Followed]:
    """Workers' messages are passed on where they are `about` this."""

    def follow(segment: Segment) -> Followed:
        return segment, tasks.run(follow_faces, segment.excerpt, segment.widened, None, about=about)

    joiner, last = Joiner(), None
    for segment, frames in tasks.map(follow, share_segments(tasks, video, start, end)):
        # Landmarks can hold a face that the detector cannot find, and a fresh start searches harder than later frames.
        if (known := joiner.find_missed(frames)) is not None:
            frames = tasks.run(follow_faces, segment.excerpt, segment.widened, known)
        finished = joiner.add(frames, segment.span[0])
        if last:
            yield last, finished
        last = segment
    assert last
    yield last, joiner.held


def identify_segments(tasks: Tasks, video: Video, start: float, end: float, listed: Listed) -> Iterator[Followed]:
    """A file of faces goes by frame numbers, and only decoding tells those."""

    def count(segment: Segment) -> tuple[Segment, int]:
        return segment, tasks.run(count_frames, segment.excerpt, segment.span)

    def divide_faces() -> Iterator[tuple[Segment, Listed]]:
        earlier = share_segments(tasks, video, -math.inf, start) if start > -math.inf else ()
        first = sum(frames for _, frames in tasks.map(count, earlier))
        for segment, frames in tasks.map(count, share_segments(tasks, video, start, end)):
            yield segment, {index: listed.get(first + index, []) for index in range(frames)}
            first += frames

    def identify(share: tuple[Segment, Listed]) -> Followed:
        segment, faces = share
        return segment, tasks.run(identify_faces, segment.excerpt, segment.span, faces)

    return tasks.map(identify, divide_faces())
