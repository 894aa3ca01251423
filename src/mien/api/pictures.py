"""The verbs that work on photos and video. Their options are listed in `mien.core.options`."""

# The first overload that fits is the true one, though a string is a sequence too.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload

import numpy as np
from PIL.Image import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FaceFile, FoundFaces
from mien.api.arguments import PathName, optional_path, to_list
from mien.core.options import (
    DetectOptions,
    EditOptions,
    ExtractOptions,
    FaceFileOptions,
    MorphOptions,
    OverwriteOptions,
    UpscaleOptions,
    resolve_options,
)
from mien.core.settings import Encoding, ModelName, Progress
from mien.editing.edits import load_edits
from mien.editing.overlay import OverlayRenderer
from mien.editing.renderer import EditRenderer
from mien.editing.selector import Selection, Watcher, build_selection
from mien.editing.upscaler import Upscaler
from mien.errors import NoFaceError, UsageError, needing_extra
from mien.jobs.batch import Batch
from mien.jobs.executor import Executor, LocalExecutor
from mien.jobs.extraction import extract_faces
from mien.jobs.inputs import Input, Inputs, Source, expand_folders, identify_people, is_single, list_sources
from mien.jobs.morph.job import morph_faces
from mien.jobs.outputs import is_folder, plan_jobs
from mien.jobs.pipeline import Pipeline
from mien.jobs.sink import Sink, load_signer

Picture = TypeVar("Picture", np.ndarray, Image)
Models = ModelName | Sequence[ModelName]
Output = PathName | None


class OverlayOptions(DetectOptions, FaceFileOptions, OverwriteOptions, total=False):
    on_faces: Watcher | None


def open_executor(pipeline: Pipeline, sources: list[Source], cluster: str | None) -> AbstractContextManager[Executor]:
    if cluster is None:
        return nullcontext(LocalExecutor(pipeline))
    if not all(isinstance(source, Path) for source in sources):
        raise UsageError("a cluster works on files, so the input must be a file")
    with needing_extra("cluster"):
        from mien.cluster.driver import open_cluster
    return open_cluster(pipeline, cluster)


def run_pipeline(pipeline: Pipeline, inputs: Inputs, output: Output, options: Mapping[str, Any]) -> Any:
    sources, batch, results = list_sources(inputs), Batch(options), []
    face_file = None if options.get("faces") is None else FaceFile(Path(options["faces"]))
    encoding = Encoding(options.get("quality"), options.get("encoder"))
    if encoding.encoder is not None:
        from mien.media.video.encoders import check_encoder  # photos do not pay for loading FFmpeg

        check_encoder(encoding.encoder)
    signer = load_signer(pipeline.alterations, options)
    watch = options.get("on_faces") and partial(batch.call_back, options["on_faces"])
    jobs = plan_jobs(sources, optional_path(output), options["overwrite"], batch)
    with open_executor(replace(pipeline, encoding=encoding), sources, options["cluster"]) as executor:
        sink = Sink(executor, signer, options.get("start"), options.get("end"), face_file, watch)
        finished = batch.run(lambda *task: [sink.write(*task)], jobs, executor.sharing, lambda job: job.source)
        with closing(finished):
            for result in finished:
                results.append(result)
                if isinstance(result, Path):
                    batch.announce(result)
    batch.raise_failures(results)
    return results[0] if is_single(inputs) and not is_folder(sources[0]) else results


@overload
def edit(inputs: Picture, models: Models, output: None = None, **options: Unpack[EditOptions]) -> Picture: ...
@overload
def edit(
    inputs: list[Picture], models: Models, output: None = None, **options: Unpack[EditOptions]
) -> list[Picture]: ...
@overload
def edit(inputs: Input, models: Models, output: Output = None, **options: Unpack[EditOptions]) -> Path | list[Path]: ...
@overload
def edit(
    inputs: Sequence[Input], models: Models, output: Output = None, **options: Unpack[EditOptions]
) -> list[Path]: ...
def edit(inputs: Any, models: Models, output: Output = None, **options: Unpack[EditOptions]) -> object:
    """Edit faces with `models`, in order. `strength` is one number for them all, or one for each.

    Returns the output's path for one file, and a list for several inputs or a folder. A PIL image, or an (H, W, 3) RGB
    array of uint8 or uint16 (or grey, or RGBA), comes back as a new one of the same kind, unless `output` is given.
    Raises FileError when the one input fails, and BatchError, once the others are done, when any of several does.
    """
    options = resolve_options(EditOptions, options)
    device, scale = options["device"], options["scale"]
    if options["all_faces"] and list_sources(options["only"], required=False):
        raise UsageError("choose either all faces or only some people, not both")
    analyser = FaceAnalyser(device=device)
    edits = load_edits(to_list(models), np.ravel(options["strength"]).tolist(), device)
    selection = build_selection(edits, analyser, identify_people(options["only"], analyser), options["all_faces"])
    renderer = EditRenderer(edits, analyser, options["color"], options["blend"])
    upscaler = None if scale == 1 else Upscaler("upscaler", scale, device=device)
    return run_pipeline(Pipeline(analyser, selection, renderer, upscaler), inputs, output, options)


@overload
def upscale(inputs: Picture, output: None = None, **options: Unpack[UpscaleOptions]) -> Picture: ...
@overload
def upscale(inputs: list[Picture], output: None = None, **options: Unpack[UpscaleOptions]) -> list[Picture]: ...
@overload
def upscale(inputs: Input, output: Output = None, **options: Unpack[UpscaleOptions]) -> Path | list[Path]: ...
@overload
def upscale(inputs: Sequence[Input], output: Output = None, **options: Unpack[UpscaleOptions]) -> list[Path]: ...
def upscale(inputs: Any, output: Output = None, **options: Unpack[UpscaleOptions]) -> object:
    """Enlarge photos and video, with or without faces, 2 or 4 times. Returns what `edit` would."""
    options = resolve_options(UpscaleOptions, options)
    upscaler = Upscaler(options["model"], options["scale"], device=options["device"])
    return run_pipeline(Pipeline(FaceAnalyser(device=options["device"]), upscaler=upscaler), inputs, output, options)


@overload
def overlay(inputs: Picture, output: None = None, **options: Unpack[OverlayOptions]) -> Picture: ...
@overload
def overlay(inputs: list[Picture], output: None = None, **options: Unpack[OverlayOptions]) -> list[Picture]: ...
@overload
def overlay(inputs: Input, output: Output = None, **options: Unpack[OverlayOptions]) -> Path | list[Path]: ...
@overload
def overlay(inputs: Sequence[Input], output: Output = None, **options: Unpack[OverlayOptions]) -> list[Path]: ...
def overlay(inputs: Any, output: Output = None, **options: Unpack[OverlayOptions]) -> object:
    """Copies of the inputs with each face's box, points and track number drawn on. Returns what `edit` would.

    `on_faces` is called with what `detect` would give: each file's frames in order, but perhaps several files at once.
    """
    options = resolve_options(OverlayOptions, options)
    analyser = FaceAnalyser(options["detector"], options["landmarker"], options["device"])
    pipeline = Pipeline(analyser, Selection(sure_only=False), OverlayRenderer(analyser.landmark_model))
    return run_pipeline(pipeline, inputs, output, options)


def detect(inputs: Inputs, **options: Unpack[DetectOptions]) -> Generator[FoundFaces, None, None]:
    """The faces of each photo or frame, as they are found. Files that fail or show no face are raised at the end."""
    options = resolve_options(DetectOptions, options)
    analyser, batch = FaceAnalyser(options["detector"], options["landmarker"], options["device"]), Batch(options)
    sources, done = expand_folders(list_sources(inputs), batch), set[Source]()
    with open_executor(Pipeline(analyser), sources, options["cluster"]) as executor:

        def find_faces(source: Source, progress: Progress) -> Iterator[FoundFaces]:
            seen = False
            for found in executor.find_faces(source):
                seen |= bool(found.faces)
                progress(Path(str(source)).name, found.frame, None)
                yield found
            if not seen and isinstance(source, Path):
                raise NoFaceError(source, "shows no face")
            done.add(source)

        yield from batch.run(find_faces, sources, executor.sharing)
    batch.raise_failures([source for source in sources if source in done])


def morph(photos: Inputs, output: PathName, **options: Unpack[MorphOptions]) -> Path:
    """Morph from each photo's face to the next, or write their `average`. Returns `output`."""
    morph_faces(list_sources(photos), Path(output), resolve_options(MorphOptions, options))
    return Path(output)


def extract(inputs: Inputs, output: PathName, **options: Unpack[ExtractOptions]) -> list[Path]:
    """Write sharp, distinct, aligned crops into a folder for each person, and return those folders."""
    return extract_faces(list_sources(inputs), Path(output), resolve_options(ExtractOptions, options))
