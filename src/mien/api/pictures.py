"""The verbs that work on photos and video."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FaceFile, FoundFaces
from mien.analysis.faceset import person_in
from mien.analysis.track import faces_in
from mien.api.arguments import PathName, Paths, listed, optional_path, paths_of
from mien.core.settings import (
    EditSettings,
    ModelName,
    MorphSettings,
    Progress,
    check_choice,
    no_progress,
)
from mien.editing.editor import Editor
from mien.editing.edits import load_edits
from mien.editing.overlay import Overlay
from mien.editing.upscaler import SCALES, Upscaler
from mien.errors import BatchError, FileError, NoFaceError, UsageError, needing_extra
from mien.jobs.extraction import extract_faces
from mien.jobs.morph.job import MorphJob, check_morph_output
from mien.jobs.outputs import Job, check_free, check_suffix, file_identity, plan_jobs
from mien.jobs.pipeline import Pipeline
from mien.media.credentials.manifest import Signer
from mien.media.photo.in_memory import Picture, photo_of, picture_like
from mien.media.sources import frames_of, media_in
from mien.model_files.store import load_model


def is_one_file(names: Paths) -> bool:
    return isinstance(names, str | os.PathLike) and not Path(names).is_dir()


def running_on(cluster: str | None, pipeline: Pipeline) -> AbstractContextManager[Pipeline]:
    if cluster is None:
        return nullcontext(pipeline)
    with needing_extra("cluster"):
        from mien.cluster.driver import spread
    return spread(pipeline, cluster)


def written_by(
    pipeline: Pipeline, inputs: Paths, output: PathName | None, overwrite: bool, cluster: str | None, progress: Progress
) -> Any:
    if pipeline.settings.encoder is not None:
        from mien.media.video.encoders import check_encoder  # photos do not pay for loading FFmpeg

        check_encoder(pipeline.settings.encoder)
    plan = plan_jobs(paths_of(inputs), optional_path(output), overwrite)
    with running_on(cluster, pipeline) as running:
        results = running.run_all([job for job in plan if isinstance(job, Job)], progress)
    written = [result for result in results if isinstance(result, Path)]
    if failures := [result for result in (*plan, *results) if isinstance(result, FileError)]:
        raise failures[0] if len(plan) == 1 else BatchError(failures, written)
    return written[0] if is_one_file(inputs) else written


def refuse_cluster(cluster: str | None) -> None:
    if cluster is not None:
        raise UsageError("a cluster works on files, so the input must be a file")


def results_of(
    pipeline: Pipeline,
    inputs: Paths | Picture,
    output: PathName | None,
    overwrite: bool,
    cluster: str | None,
    progress: Progress,
) -> Any:
    if not isinstance(inputs, np.ndarray | Image.Image):
        return written_by(pipeline, inputs, output, overwrite, cluster, progress)
    refuse_cluster(cluster)
    if pipeline.face_file is not None:
        raise UsageError("a file of faces names files, so the input must be a file")
    photo = pipeline.edited_photo(photo_of(inputs), None)
    if output is None:
        return picture_like(inputs, photo)
    check_suffix(Path(output), photo.format)
    check_free(Path(output), overwrite)
    pipeline.save_photo(photo, Path(output), None)
    return Path(output)


def edit(
    inputs: Paths | Picture,
    models: ModelName | Sequence[ModelName],
    output: PathName | None = None,
    *,
    only: Paths = (),
    all_faces: bool = False,
    strength: float | Sequence[float] = 1.0,
    color: str | None = None,
    blend: str = EditSettings.blend,
    scale: int = 1,
    faces: PathName | None = None,
    start: float | None = None,
    end: float | None = None,
    quality: int | None = None,
    overwrite: bool = False,
    certificate: PathName | None = None,
    key: PathName | None = None,
    device: str = "auto",
    encoder: str | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
) -> Any:
    """Edit faces with `models`, in order. `strength` is one number for them all, or one for each.

    Returns the output's path for one file, and a list of paths for several or a folder. An RGB array or a PIL image
    comes back as a new one of the same kind, unless `output` is given. Raises FileError when the one input fails, and
    BatchError, once the others are done, when any of several does.
    """
    settings, analyser = (
        EditSettings(quality, encoder, all_faces=all_faces, color=color, blend=blend, start=start, end=end),
        FaceAnalyser(device=device),
    )
    if all_faces and listed(only):
        raise UsageError("choose either all faces or only some people, not both")
    check_choice("scale", scale, (1, *SCALES))
    edits = load_edits(listed(models), np.ravel(strength).tolist(), device)
    editor = Editor(edits, analyser, settings, [person_in(Path(photo), analyser) for photo in listed(only)])
    upscaler = None if scale == 1 else Upscaler("upscaler", scale, device=device)
    alterations = [upscaler.alteration] if upscaler else []
    alterations += [f"Faces altered by {each.model.citation}" for each in edits]
    alterations += [f"Blended by {load_model('blender', device=device).citation}"] if blend == "gp-gan" else []
    signer = Signer(alterations, optional_path(certificate), optional_path(key))
    pipeline = Pipeline(editor, analyser, settings, signer, None if faces is None else FaceFile(Path(faces)), upscaler)
    return results_of(pipeline, inputs, output, overwrite, cluster, progress)


def upscale(
    inputs: Paths | Picture,
    output: PathName | None = None,
    *,
    scale: int = 2,
    model: ModelName = "upscaler",
    start: float | None = None,
    end: float | None = None,
    quality: int | None = None,
    overwrite: bool = False,
    certificate: PathName | None = None,
    key: PathName | None = None,
    device: str = "auto",
    encoder: str | None = None,
    cluster: str | None = None,
    progress: Progress = no_progress,
) -> Any:
    """Enlarge photos and video, with or without faces, 2 or 4 times. Returns what `edit` would."""
    settings = EditSettings(start=start, end=end, quality=quality, encoder=encoder)
    upscaler = Upscaler(model, scale, device=device)
    signer = Signer([upscaler.alteration], optional_path(certificate), optional_path(key))
    pipeline = Pipeline(None, FaceAnalyser(device=device), settings, signer, None, upscaler)
    return results_of(pipeline, inputs, output, overwrite, cluster, progress)


def found_in(path: Path, analyser: FaceAnalyser) -> Iterator[FoundFaces]:
    for frame, faces in faces_in(frames_of(path), analyser):
        yield FoundFaces(str(path), frame.index, frame.time, faces)


def findings(
    paths: list[Path], analyser: FaceAnalyser, cluster: str | None
) -> Generator[tuple[Path, Iterable[FoundFaces] | FileError], None, None]:
    if cluster is None:
        return ((path, found_in(path, analyser)) for path in paths)
    with needing_extra("cluster"):
        from mien.cluster.driver import spread_finding
    return spread_finding(paths, analyser, cluster)


def detect(
    inputs: Paths | Picture,
    *,
    detector: ModelName = "detector",
    landmarker: ModelName = "landmarks",
    device: str = "auto",
    cluster: str | None = None,
    progress: Progress = no_progress,
) -> Generator[FoundFaces, None, None]:
    """The faces of each photo or frame, as they are found. Files that fail or show no face are raised at the end."""
    analyser = FaceAnalyser(detector, landmarker, device)
    if isinstance(inputs, np.ndarray | Image.Image):
        refuse_cluster(cluster)
        yield FoundFaces("", 0, 0.0, next(faces_in(photo_of(inputs).frames(), analyser))[1])
        return
    failures: list[FileError] = []
    done: list[Path] = []
    paths: list[Path] = []
    for given in paths_of(inputs):
        with noting(failures):
            paths += media_in(given)
    with closing(findings(paths, analyser, cluster)) as results:
        for path, frames in results:
            with noting(failures):
                if isinstance(frames, FileError):
                    raise frames
                seen = False
                for found in frames:
                    seen |= bool(found.faces)
                    progress(path.name, found.frame, None)
                    yield found
                if not seen:
                    raise NoFaceError(path, "shows no face")
                done.append(path)
    if failures:
        raise failures[0] if len(failures) == 1 and not done else BatchError(failures, done)


@contextmanager
def noting(failures: list[FileError]) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        failures.append(error)


def overlay(
    inputs: Paths,
    output: PathName | None = None,
    *,
    detector: ModelName = "detector",
    landmarker: ModelName = "landmarks",
    faces: PathName | None = None,
    overwrite: bool = False,
    device: str = "auto",
    cluster: str | None = None,
    on_faces: Callable[[FoundFaces], None] | None = None,
    progress: Progress = no_progress,
) -> Any:
    """Copies of the inputs with each face's box, points and track number drawn on. Returns what `edit` would.

    `on_faces` is called with what `detect` would give: each file's frames in order, but perhaps several files at once.
    """
    analyser, face_file = FaceAnalyser(detector, landmarker, device), None if faces is None else FaceFile(Path(faces))
    signer = Signer([f"Points drawn on, as placed by {analyser.landmark_model.citation}"], None, None)
    pipeline = Pipeline(Overlay(), analyser, EditSettings(), signer, face_file, watcher=on_faces)
    return written_by(pipeline, inputs, output, overwrite, cluster, progress)


def morph(
    photos: Paths,
    output: PathName,
    *,
    average: bool = False,
    frames: int = MorphSettings.frames,
    fps: float = MorphSettings.fps,
    hold: float = MorphSettings.hold,
    ease: str = MorphSettings.ease,
    loop: bool = False,
    size: int | None = None,
    only: Paths = (),
    faces: PathName | None = None,
    quality: int | None = None,
    overwrite: bool = False,
    certificate: PathName | None = None,
    key: PathName | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> Path:
    """Morph from each photo's face to the next, or write their `average`. Returns `output`."""
    settings, analyser, target = (
        MorphSettings(average, frames, fps, hold, ease, loop, size, quality),
        FaceAnalyser(device=device),
        Path(output),
    )
    paths = [path for given in paths_of(photos) for path in media_in(given)]
    check_morph_output(target, len(paths), settings)
    if target.suffix:
        check_free(target, overwrite, {file_identity(path) for path in paths if path.exists()})
    alteration = f"Faces {'averaged' if average else 'morphed'} on points placed by {analyser.landmark_model.citation}"
    signer = Signer([alteration], optional_path(certificate), optional_path(key))
    people = [person_in(Path(photo), analyser) for photo in listed(only)]
    job = MorphJob(paths, people, None if faces is None else FaceFile(Path(faces)), analyser, settings, progress)
    job.write(target, signer)
    if job.failures:
        raise BatchError(job.failures, [target], len(paths))
    return target


def extract(
    inputs: Paths, output: PathName, *, size: int = 256, device: str = "auto", progress: Progress = no_progress
) -> list[Path]:
    """Write sharp, distinct, aligned crops into a folder for each person, and return those folders."""
    return extract_faces(paths_of(inputs), Path(output), size, progress, device)
