"""The faces of a video, segment by segment, as one machine would have followed them."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mien.analysis.face_file import FoundFaces
from mien.cluster.excerpts import Excerpt
from mien.cluster.joins import Joiner, Sighting
from mien.cluster.segments import OVERLAP, Span, segments_of
from mien.cluster.tasks import Listed, count_frames, find_in_photo, follow_faces, identify_faces
from mien.cluster.workers import Tasks, Workers, ahead
from mien.media.sources import is_photo, media_kind
from mien.media.video.reader import Video


class Segment(NamedTuple):
    span: Span
    widened: Span  # by the overlaps with its neighbours
    excerpt: object  # as shared with the cluster


def shipped(tasks: Tasks, video: Video, start: float, end: float) -> Iterator[Segment]:
    for span in segments_of(video, start, end):
        widened = max(span[0] - OVERLAP, start), min(span[1] + OVERLAP, end)
        yield Segment(span, widened, tasks.share(Excerpt.of_video(video, *widened)))


def followed(
    tasks: Tasks, video: Video, start: float, end: float, *, quiet: bool = False
) -> Iterator[tuple[Segment, list[Sighting]]]:
    started = (
        (segment, tasks.start(follow_faces, segment.excerpt, segment.widened, None))
        for segment in shipped(tasks, video, start, end)
    )
    joiner, last = Joiner(), None
    for segment, task in ahead(started, tasks.workers.count):
        sightings = tasks.outcome(task)[0] if quiet else tasks.result(task)
        # Landmarks can hold a face that the detector cannot find, and a fresh start searches harder than later frames.
        if (known := joiner.missed_by(sightings)) is not None:
            sightings, _ = tasks.outcome(tasks.start(follow_faces, segment.excerpt, segment.widened, known))
        finished = joiner.add(sightings, segment.span[0])
        if last:
            yield last, finished
        last = segment
    assert last
    yield last, joiner.held


def frame_counts(tasks: Tasks, video: Video, start: float, end: float) -> Iterator[tuple[Segment, int]]:
    started = ((each, tasks.start(count_frames, each.excerpt, each.span)) for each in shipped(tasks, video, start, end))
    return ((segment, tasks.outcome(task)[0]) for segment, task in ahead(started, tasks.workers.count))


def as_listed(
    tasks: Tasks, video: Video, start: float, end: float, listed: Listed
) -> Iterator[tuple[Segment, list[Sighting]]]:
    """A file of faces goes by frame numbers, and only decoding tells those."""

    def started() -> Iterator[tuple[Segment, Any]]:
        first = sum(count for _, count in frame_counts(tasks, video, -math.inf, start)) if start > -math.inf else 0
        for segment, count in frame_counts(tasks, video, start, end):
            share = {index: listed.get(first + index, []) for index in range(count)}
            yield segment, tasks.start(identify_faces, segment.excerpt, segment.span, share)
            first += count

    return ((segment, tasks.outcome(task)[0]) for segment, task in ahead(started(), tasks.workers.count))


def found_in(workers: Workers, path: Path) -> Iterator[FoundFaces]:
    def sightings(tasks: Tasks) -> Iterator[list[Sighting]]:
        if is_photo(media_kind(path)):
            yield tasks.result(tasks.start(find_in_photo, Excerpt.of_file(path)))
        else:
            with Video(path) as video:
                yield from (each for _, each in followed(tasks, video, -math.inf, math.inf))

    with Tasks(workers, path) as tasks:
        for index, (time, faces) in enumerate(itertools.chain.from_iterable(sightings(tasks))):
            yield FoundFaces(str(path), index, time, faces)
