"""What a person is shown before any file is written: an edit at screen size, who is in footage, how a run is going."""

import io
import json
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FoundFaces, parse_face
from mien.analysis.faceset import average_identity, gather_tracks, group_by_person
from mien.core.face import SURE, Face, frame_mean_face
from mien.core.files import write_whole
from mien.core.geometry import scaling, transform
from mien.core.options import MOST_STRENGTH
from mien.core.settings import check_range, no_progress
from mien.editing.edits import EDIT_TASKS, Edit
from mien.editing.renderer import EditRenderer
from mien.editing.selector import SeveralPeopleError, build_selection
from mien.errors import FileError, NoFaceError, needing_extra
from mien.jobs.outputs import MARK, choose_suffix
from mien.jobs.pipeline import Pipeline
from mien.media.canvas import Canvas
from mien.media.credentials.manifest import Signer
from mien.media.credentials.store import MEDIA_TYPES
from mien.media.photo.reader import Page, Photo, read_photo
from mien.media.sources import is_photo, read_kind
from mien.model_files.session import Model
from mien.model_files.store import load_model

LONGEST_SIDE = 1280
PORTRAIT = frame_mean_face(256, 2.0, outline=True)
GLANCE_FRAMES, GLANCE_SECONDS, MOST_PEOPLE = 48, 6, 8


@dataclass(frozen=True)
class Mark:
    """A face that was clicked: which of those in the scene at `time`."""

    time: float
    index: int


@dataclass(frozen=True, eq=False)
class Scene:
    """A photo, or one frame, small enough for a screen. `faces` are in pixels of the original."""

    pixels: np.ndarray
    jpeg: bytes
    profile: bytes | None
    size_wh: tuple[int, int]
    seconds: float  # of the whole file; 0 for a still photo
    faces: list[Face]
    portraits: list[np.ndarray]


@dataclass(frozen=True)
class Person:
    portrait: bytes  # a JPEG that `only` and `who` take
    share: float  # of the faces that were seen


@dataclass(frozen=True)
class Training:
    seconds: float
    curves: dict[str, list[tuple[float, float]]]  # (seconds, value)
    picture: bytes | None  # a signed JPEG
    models: list[Path]


@cache
def shared_analyser() -> FaceAnalyser:
    return FaceAnalyser()


def encode_jpeg(pixels: np.ndarray, profile: bytes | None = None) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=88, icc_profile=profile)
    return content.getvalue()


def sign_jpeg(jpeg: bytes, alterations: Sequence[str]) -> bytes:
    """A browser lets anyone save what it shows, so previews carry credentials too."""
    Signer(alterations, None, None).sign(io.BytesIO(jpeg), "JPEG", content := io.BytesIO(), [])
    return content.getvalue()


def read_frame(path: Path, moment: float) -> tuple[Canvas, float]:
    """The last frame that began by `moment`, and the video's length."""
    from mien.media.video.reader import Video

    # The picture can rest, or end before the sound, so the frame may be an old one.
    for lead in (0.1, 10, math.inf):
        with Video(path) as video:
            shown_at = max(video.begins + moment, video.first.time or 0) + 1e-3
            if last := deque(video.frames(shown_at - lead, shown_at, numbered=False), 1):
                return last[0].canvas, video.seconds or 1 / float(video.rate)
    raise FileError(path, "holds no frame that can be decoded")


@lru_cache(16)
def load_scene(path: Path, moment: float) -> Scene:
    """`path` must not change while it is remembered; see `forget`."""
    profile = None
    if is_photo(read_kind(path)):
        photo = read_photo(path)
        frames = list(photo.frames())
        canvas = [frame for frame in frames if not frame.index or 0 < frame.time <= moment][-1].canvas
        seconds = max(frames[-1].time, 0.01) if len(frames) > 1 else 0.0
        profile = photo.metadata.icc_profile if photo.pages[0].pixels.shape[2] == 3 else None
    else:
        canvas, seconds = read_frame(path, moment)
    analyser, (width, height) = shared_analyser(), canvas.size_wh
    faces = [analyser.identify(canvas, face) for face in analyser.faces(canvas) if face.confidence >= SURE]
    faces.sort(key=lambda face: face.box[0])
    portraits = [canvas.crop(PORTRAIT.matrix(face.landmarks), (PORTRAIT.size,) * 2, sharp=True) for face in faces]
    scale = min(LONGEST_SIDE / max(width, height), 1)
    shown = max(round(width * scale), 1), max(round(height * scale), 1)
    pixels = canvas.crop(scaling(shown[0] / width, shown[1] / height), shown, sharp=True)
    return Scene(pixels, encode_jpeg(pixels, profile), profile, canvas.size_wh, seconds, faces, portraits)


@lru_cache(256)
def find_marked(path: Path, mark: Mark) -> tuple[Face, np.ndarray]:
    """With its portrait."""
    scene = load_scene(path, mark.time)
    if not 0 <= mark.index < len(scene.faces):
        raise NoFaceError(path, "does not show the face that was chosen")
    return scene.faces[mark.index], scene.portraits[mark.index]


def identify_marks(path: Path, marks: Sequence[Mark]) -> list[np.ndarray]:
    return [face.identity for face, _ in (find_marked(path, mark) for mark in marks) if face.identity is not None]


def mark_faces(path: Path, moment: float, marks: Sequence[Mark]) -> list[Mark]:
    """A mark for each face of the scene. Someone who was marked in another frame keeps that mark."""
    faces = load_scene(path, moment).faces
    own = [Mark(moment, index) for index in range(len(faces))]
    for mark, person in zip(marks, identify_marks(path, marks), strict=True):
        likeness = [float(person @ face.identity) for face in faces if face.identity is not None]
        if mark.time != moment and max(likeness, default=0) > shared_analyser().embedder.threshold:
            own[int(np.argmax(likeness))] = mark
    return own


@lru_cache(16)
def load_version(name: str | Path, modified: int) -> Model:
    return load_model(name, *EDIT_TASKS)


def load_edit_model(name: str | Path) -> Model:
    """Loaded once, until training writes it again."""
    return load_version(name, name.stat().st_mtime_ns if isinstance(name, Path) else 0)


def build_pipeline(models: Sequence[str | Path], strength: float, only: list[np.ndarray], all_faces: bool) -> Pipeline:
    analyser, edits = shared_analyser(), [Edit(load_edit_model(name), strength) for name in models]
    return Pipeline(analyser, build_selection(edits, analyser, only, all_faces), EditRenderer(edits, analyser))


def edit_pixels(pipeline: Pipeline, pixels: np.ndarray, faces: list[Face], matrix: np.ndarray, name: str) -> np.ndarray:
    """An edited copy of (H, W, 3) uint8 `pixels`, to which `matrix` takes the faces."""
    # An edit goes by the points alone, so the boxes can stay as they are.
    placed = [replace(face, landmarks=transform(matrix, face.landmarks)) for face in faces]
    return pipeline.edit_photo(Photo([Page(pixels.copy())]), name, {0: placed}).pages[0].pixels


def describe_marks(path: Path, marks: Sequence[Mark], copy: Path) -> dict[str, Any]:
    """A line of a file of faces, for a `copy` of the photo."""
    return FoundFaces(str(copy), 0, 0.0, [find_marked(path, mark)[0] for mark in dict.fromkeys(marks)]).to_dict()


def render_scene(
    path: Path, moment: float, models: Sequence[str | Path], strength: float, marks: Sequence[Mark]
) -> bytes:
    """The scene as `edit` would leave it, as a signed JPEG."""
    check_range("strength", strength, 0, MOST_STRENGTH)
    scene = load_scene(path, moment)
    if not models or not scene.faces:
        return scene.jpeg
    exact = bool(marks) and not scene.seconds
    faces = scene.faces
    if exact:  # as the job will read them from its file
        faces = [parse_face(face, 0) for face in describe_marks(path, marks, path)["faces"]]
    pipeline = build_pipeline(models, strength, identify_marks(path, marks), exact)
    matrix = scaling(*np.divide(scene.pixels.shape[1::-1], scene.size_wh))
    try:
        pixels = edit_pixels(pipeline, scene.pixels, faces, matrix, "this frame" if scene.seconds else str(path))
    except SeveralPeopleError:
        raise FileError(path, "shows several people; choose whose face to change") from None
    return sign_jpeg(encode_jpeg(pixels, scene.profile), pipeline.alterations)


def render_thumbnail(path: Path, mark: Mark, model: str | Path) -> bytes:
    (face, portrait), pipeline = find_marked(path, mark), build_pipeline([model], 1, [], True)
    with suppress(NoFaceError):  # a face that this model cannot change is shown as it is
        portrait = edit_pixels(pipeline, portrait, [face], PORTRAIT.matrix(face.landmarks), str(path))
    return sign_jpeg(encode_jpeg(portrait, load_scene(path, mark.time).profile), pipeline.alterations)


def isolate_portrait(portrait: np.ndarray) -> bytes:
    """With a plain border where a neighbour's face could be."""
    border = PORTRAIT.size // 8
    inner = portrait[border:-border, border:-border]
    return encode_jpeg(np.pad(inner, ((border, border), (border, border), (0, 0)), constant_values=128))


def narrow_edit(path: Path, marks: Sequence[Mark], folder: Path, copy: Path) -> list[object]:
    """The words that keep `mien edit`, of a `copy` of the file, to the marks. Their files go into `folder`.

    In a photo a mark means that very face, and in a video that person.
    """
    words: list[object] = []
    if marks and not load_scene(path, marks[0].time).seconds:
        write_whole(
            faces := folder / "faces.jsonl", json.dumps(describe_marks(path, marks, copy)).encode(), overwrite=True
        )
        return ["--all", "--faces", faces]
    for number, mark in enumerate(marks, 1):
        write_whole(
            photo := folder / f"chosen face {number}.jpg", isolate_portrait(find_marked(path, mark)[1]), overwrite=True
        )
        words += ["--only", photo]
    return words


def name_result(source: Path) -> str:
    """In the source's own format, unless that would leave the credentials in a second file."""
    kind = read_kind(source)
    suffix = choose_suffix(source, kind) if kind in MEDIA_TYPES else ".png" if is_photo(kind) else ".mp4"
    return source.stem + MARK + suffix


def find_people(source: Path) -> list[Person]:
    """From a quick look through a file or a folder. The one seen most and largest comes first."""
    analyser, deadline = shared_analyser(), time.monotonic() + GLANCE_SECONDS
    people = group_by_person(gather_tracks(source, analyser, PORTRAIT, no_progress, GLANCE_FRAMES, deadline), analyser)
    offered = []
    for samples in people[:MOST_PEOPLE]:
        typical = samples[int(np.argmax(np.array([each.identity for each in samples]) @ average_identity(samples)))]
        offered.append(Person(isolate_portrait(typical.crop), len(samples) / sum(map(len, people))))
    return offered


@lru_cache(8)
def sign_sheet(path: Path) -> bytes:
    return sign_jpeg(path.read_bytes(), ["Faces drawn by a model in training"])


def read_training(folder: Path) -> Training:
    """As of its last checkpoint. It may be read while training goes on."""
    with needing_extra("train"):
        from mien.model_files.run_state import read_state

    state, curves = read_state(folder), dict[str, list[tuple[float, float]]]()
    for row in state.history if state else []:
        for name, value in row.items():
            if name != "seconds" and math.isfinite(value):
                curves.setdefault(name, []).append((row["seconds"], value))
    sheet = max(folder.glob("previews/*.jpg"), default=None)
    picture = sign_sheet(sheet) if sheet else None
    return Training(state.seconds if state else 0.0, curves, picture, sorted(folder.glob("*.onnx")))


def forget() -> None:
    """Let go of every picture and model that is held for the next preview."""
    for remembered in (load_scene, find_marked, load_version, sign_sheet):
        remembered.cache_clear()
