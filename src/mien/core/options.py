"""The verbs' options, each declared once.

Type checkers read these tables for a verb's keyword arguments, `resolve_options` for defaults and limits, and the
command line for its flags and help. One without an `Option` is for Python alone.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, TypeVar, cast, get_args, get_origin

from mien.core.events import Listener
from mien.core.settings import DEVICES, ModelName, Progress, check_choice, check_range
from mien.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image

    Input = str | PathLike[str] | np.ndarray | Image
    Inputs = Input | Sequence[Input]

MOST_STRENGTH, MORPH_FPS = 2, 30
COLOR_NAMES, BLEND_NAMES = ("light", "mean", "none"), ("feather", "poisson", "gp-gan")

Options = TypeVar("Options", bound=Mapping[str, Any])
OptionalPath = str | PathLike[str] | None


@dataclass(frozen=True)
class Option:
    help: str
    default: Any = None
    choices: Collection[object] = ()
    within: tuple[float, float] | None = None
    # On the command line:
    kind: Any = None  # its type, where Python callers may pass others
    flag: str = ""  # where that is not its name
    metavar: str | None = None
    envvar: str | None = None


class ReportingOptions(TypedDict, total=False):
    progress: Progress | None
    on_event: Listener | None


class DeviceOptions(ReportingOptions, total=False):
    device: Annotated[str, Option("What runs the models", "auto", DEVICES)]


class ClusterOptions(DeviceOptions, total=False):
    cluster: Annotated[str | None, Option("Spread the work over this Ray cluster: HOST:PORT", metavar="ADDRESS")]


class OverwriteOptions(TypedDict, total=False):
    overwrite: Annotated[bool, Option("Replace existing outputs", False)]


class FaceFileOptions(TypedDict, total=False):
    faces: Annotated[OptionalPath, Option("Use these lines of `mien detect --json`", kind=Path, metavar="FILE")]


class OutputOptions(OverwriteOptions, total=False):
    quality: Annotated[int | None, Option("Encoder quality", within=(1, 100))]
    certificate: Annotated[OptionalPath, Option("Sign with this PEM chain", kind=Path, envvar="MIEN_CERTIFICATE")]
    key: Annotated[OptionalPath, Option("The certificate's PEM key", kind=Path, envvar="MIEN_KEY")]


class FileOptions(OutputOptions, ClusterOptions, total=False):
    start: Annotated[float | None, Option("Keep the video from this second")]
    end: Annotated[float | None, Option("Keep the video up to this second")]
    encoder: Annotated[str | None, Option("The video encoder, such as h264_nvenc or libx265", metavar="NAME")]


class EditOptions(FaceFileOptions, FileOptions, total=False):
    only: Annotated["Inputs", Option("Change only this person. Repeat for more", (), kind=list[Path], metavar="PHOTO")]
    all_faces: Annotated[bool, Option("Change every face", False, flag="--all")]
    strength: Annotated[
        float | Sequence[float],
        Option("From 0 (none) through 1 to 2 (exaggerated). Once, or once for each model", (1.0,), kind=list[float]),
    ]
    color: Annotated[str | None, Option("Colour matching, if not what suits each model", None, COLOR_NAMES)]
    blend: Annotated[str, Option("Joining the edge", "feather", BLEND_NAMES)]
    scale: Annotated[int, Option("Times to enlarge the whole result", 1, (1, 2, 4))]


class UpscaleOptions(FileOptions, total=False):
    scale: Annotated[int, Option("Times to enlarge", 2, (2, 4))]
    model: Annotated[ModelName, Option("An upscaler of your own", "upscaler", kind=str, flag="--with", metavar="MODEL")]


class DetectOptions(ClusterOptions, total=False):
    detector: Annotated[ModelName, Option("Also mtcnn or hog", "detector", kind=str, metavar="MODEL")]
    landmarker: Annotated[ModelName, Option("What places the points", "landmarks", kind=str, metavar="MODEL")]


class MorphOptions(FaceFileOptions, OutputOptions, DeviceOptions, total=False):
    average: Annotated[bool, Option("Write the mean face, as one photo", False)]
    frames: Annotated[int, Option("Frames from one photo to the next, both included", 60, within=(2, 10_000))]
    fps: Annotated[float, Option("Frames a second", MORPH_FPS, within=(1, 240))]
    hold: Annotated[float, Option("Seconds to rest on each photo", 0, within=(0, 600))]
    ease: Annotated[str, Option("How time runs", "smooth", ("smooth", "linear"))]
    loop: Annotated[bool, Option("Return to the first photo", False)]
    size: Annotated[int | None, Option("Side in pixels, if not 1024, or 512 for an animation", within=(64, 4096))]
    only: Annotated["Inputs", Option("In group photos, take this person", (), kind=list[Path], metavar="PHOTO")]


class ExtractOptions(DeviceOptions, total=False):
    size: Annotated[int, Option("Side of each crop in pixels", 256, within=(32, 1024))]


class ExportOptions(OverwriteOptions, total=False):
    data: Annotated[
        str | PathLike[str] | Sequence[str | PathLike[str]],
        Option("Photos, videos or folders to calibrate and check on, if not two portraits", (), kind=list[Path]),
    ]
    int8: Annotated[bool, Option("Compute in 8-bit integers", True)]
    low_rank: Annotated[bool, Option("Split convolutions into thinner pairs", False)]
    mobile: Annotated[bool, Option("Write ONNX Runtime's mobile format, .ort", False)]
    progress: Progress | None


def list_options(table: type) -> dict[str, tuple[Any, Option]]:
    """The type and the `Option` of each that has one."""
    return {name: get_args(hint) for name, hint in table.__annotations__.items() if get_origin(hint) is Annotated}


def resolve_options(table: type[Options], given: Mapping[str, Any]) -> Options:
    """Every option of `table`, checked, with its default where it is not `given`."""
    values: dict[str, Any] = dict.fromkeys(table.__annotations__)
    if unknown := given.keys() - values.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    values |= given
    for name, (_, option) in list_options(table).items():
        value = values[name] = given.get(name, option.default)
        if option.choices and value != option.default:
            check_choice(name, value, option.choices)
        if option.within:
            check_range(name, value, *option.within)
    if not 0 <= (values.get("start") or 0) < (math.inf if values.get("end") is None else values["end"]):
        raise UsageError("start must be at least 0, and end must come after it")
    return cast(Options, values)
