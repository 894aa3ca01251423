"""The public verbs, shared by Python programs and the command line."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mien import preview as preview  # what the web app shows before a file is written
from mien.analysis.face_file import FaceFile, FoundFaces
from mien.analysis.finder import Finder
from mien.analysis.track import faces_in
from mien.drawing import Overlay
from mien.editor import Editor
from mien.edits import edits_named
from mien.enlarger import SCALES, Enlarger
from mien.errors import BatchError, FileError, NoFaceError, UsageError, needing_extra
from mien.extraction import extract_faces
from mien.faceset import person_in
from mien.media.credentials import Notary, describe_credentials
from mien.media.in_memory import Picture, photo_of, picture_like
from mien.media.sources import frames_of, is_photo, media_in, media_kind
from mien.model_files.store import bundled_names, load_model
from mien.morphs.job import MorphJob, check_morph_output
from mien.outputs import Job, check_free, check_suffix, file_identity, plan_jobs
from mien.pipeline import Pipeline
from mien.settings import (
    RECIPE_MINUTES,
    EditSettings,
    ModelName,
    MorphSettings,
    Progress,
    TrainSettings,
    check_choice,
    no_progress,
)

PathName = str | os.PathLike[str]
Paths = PathName | Sequence[PathName]


def listed(names: Paths) -> list[PathName]:
    return [names] if isinstance(names, str | os.PathLike) else list(names)


def paths_of(names: Paths) -> list[Path]:
    if not (paths := [Path(name) for name in listed(names)]):
        raise UsageError("no input was given")
    return paths


def optional_path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)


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
        from mien.media.encoders import check_encoder  # photos do not pay for loading FFmpeg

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
    settings, finder = EditSettings(all_faces, color, blend, start, end, quality, encoder), Finder(device=device)
    if all_faces and listed(only):
        raise UsageError("choose either all faces or only some people, not both")
    check_choice("scale", scale, (1, *SCALES))
    edits = edits_named(listed(models), np.ravel(strength).tolist(), device)
    editor = Editor(edits, finder, settings, [person_in(Path(photo), finder) for photo in listed(only)])
    enlarger = None if scale == 1 else Enlarger("upscaler", scale, device=device)
    alterations = [enlarger.alteration] if enlarger else []
    alterations += [f"Faces altered by {each.model.citation}" for each in edits]
    alterations += [f"Blended by {load_model('blender', device=device).citation}"] if blend == "gp-gan" else []
    notary = Notary(alterations, optional_path(certificate), optional_path(key))
    pipeline = Pipeline(editor, finder, settings, notary, None if faces is None else FaceFile(Path(faces)), enlarger)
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
    enlarger = Enlarger(model, scale, device=device)
    notary = Notary([enlarger.alteration], optional_path(certificate), optional_path(key))
    pipeline = Pipeline(None, Finder(device=device), settings, notary, None, enlarger)
    return results_of(pipeline, inputs, output, overwrite, cluster, progress)


def found_in(path: Path, finder: Finder) -> Iterator[FoundFaces]:
    for frame, faces in faces_in(frames_of(path), finder):
        yield FoundFaces(str(path), frame.index, frame.time, faces)


def findings(
    paths: list[Path], finder: Finder, cluster: str | None
) -> Generator[tuple[Path, Iterable[FoundFaces] | FileError], None, None]:
    if cluster is None:
        return ((path, found_in(path, finder)) for path in paths)
    with needing_extra("cluster"):
        from mien.cluster.driver import spread_finding
    return spread_finding(paths, finder, cluster)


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
    finder = Finder(detector, landmarker, device)
    if isinstance(inputs, np.ndarray | Image.Image):
        refuse_cluster(cluster)
        yield FoundFaces("", 0, 0.0, next(faces_in(photo_of(inputs).frames(), finder))[1])
        return
    failures: list[FileError] = []
    done: list[Path] = []
    paths: list[Path] = []
    for given in paths_of(inputs):
        with noting(failures):
            paths += media_in(given)
    with closing(findings(paths, finder, cluster)) as results:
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
    finder, face_file = Finder(detector, landmarker, device), None if faces is None else FaceFile(Path(faces))
    notary = Notary([f"Points drawn on, as placed by {finder.landmark_model.citation}"], None, None)
    pipeline = Pipeline(Overlay(), finder, EditSettings(), notary, face_file, watcher=on_faces)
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
    settings, finder, target = (
        MorphSettings(average, frames, fps, hold, ease, loop, size, quality),
        Finder(device=device),
        Path(output),
    )
    paths = [path for given in paths_of(photos) for path in media_in(given)]
    check_morph_output(target, len(paths), settings)
    if target.suffix:
        check_free(target, overwrite, {file_identity(path) for path in paths if path.exists()})
    alteration = f"Faces {'averaged' if average else 'morphed'} on points placed by {finder.landmark_model.citation}"
    notary = Notary([alteration], optional_path(certificate), optional_path(key))
    people = [person_in(Path(photo), finder) for photo in listed(only)]
    job = MorphJob(paths, people, None if faces is None else FaceFile(Path(faces)), finder, settings, progress)
    job.write(target, notary)
    if job.failures:
        raise BatchError(job.failures, [target], len(paths))
    return target


def extract(
    inputs: Paths, output: PathName, *, size: int = 256, device: str = "auto", progress: Progress = no_progress
) -> list[Path]:
    """Write sharp, distinct, aligned crops into a folder for each person, and return those folders."""
    return extract_faces(paths_of(inputs), Path(output), size, progress, device)


def train(
    recipe: str,
    *data: PathName,
    output: PathName,
    minutes: float | None = None,
    arch: str = "",
    who: Sequence[PathName | None] = (),
    attribute: str = "",
    names: Sequence[str] = (),
    tuning: Mapping[str, float] | None = None,
    size: int = 128,
    base: ModelName = "base",
    device: str = "auto",
    progress: Progress = no_progress,
) -> list[Path]:
    """Train, or resume, in the folder `output`, and return the model files.

    A swap takes two sources as `data`, and `who` may hold a photo for each that says which person to learn. A look
    takes two sources, or a folder and a table with the column `attribute`; `names` go on its two cards.
    To distill, `data` is a model and then footage.
    """
    began = time.monotonic()
    check_choice("recipe", recipe, RECIPE_MINUTES)
    teacher = ""
    if recipe == "distill" and data:
        teacher, data = os.fspath(data[0]), data[1:]
    settings = TrainSettings(
        recipe,
        Path(output),
        RECIPE_MINUTES[recipe] if minutes is None else minutes,
        arch,
        who=tuple(map(optional_path, who)),
        attribute=attribute,
        names=tuple(names),
        changes=dict(tuning or {}),
        size=size,
        base=base,
        device=device,
        teacher=teacher,
        started=began,
    )
    with needing_extra("train"):
        from mien.training.start import start

        return start(paths_of(data), settings, progress)


def evaluate(model: ModelName, data: Paths, *more: PathName, progress: Progress = no_progress) -> dict[str, float]:
    """Score a detector, landmarker, identity, mask or upscaler on a labelled set.

    For a swap, `data` is footage to change, which footage of the person whose face it draws may follow.
    """
    with needing_extra("train"):
        from mien.training.evaluate import evaluate

    return evaluate(model, paths_of([*listed(data), *more]), progress)


def export(
    model: ModelName,
    output: PathName | None = None,
    *,
    data: Paths = (),
    int8: bool = True,
    low_rank: bool = False,
    mobile: bool = False,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write a smaller model, and return its path, size, speed and difference from `model` on the faces in `data`.

    Raises FileError, and writes nothing, where the result would be visibly worse.
    """
    with needing_extra("export"):
        from mien.training.shrinking.job import Methods, export_model

    sources, methods = [Path(name) for name in listed(data)], Methods(int8, low_rank, mobile)
    return export_model(model, optional_path(output), sources, methods, overwrite, progress)


def models() -> list[dict[str, Any]]:
    """The cards of the bundled models."""
    return [load_model(name).card.summary() for name in bundled_names()]


def inspect(file: ModelName) -> dict[str, Any]:
    """A model's card, or a photo's or video's Content Credentials (None where it has none)."""
    name = os.fspath(file)
    if name in bundled_names() or name.startswith("hf://") or name.lower().endswith((".onnx", ".ort")):
        model = load_model(file)
        return {"file": name, "kind": "model", "sha256": model.digest, **model.card.summary()}
    kind = media_kind(Path(name))
    return {
        "file": name,
        "kind": "photo" if is_photo(kind) else "video",
        "credentials": describe_credentials(Path(name), kind),
    }
