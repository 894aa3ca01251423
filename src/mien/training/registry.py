"""The table of recipes. To add one, write a subclass of `Recipe` and give it a row here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mien.core.settings import check_choice, check_range
from mien.errors import UsageError
from mien.training.settings import DistillSettings, LookSettings, PathName, SwapSettings, TrainSettings


@dataclass(frozen=True)
class Arch:
    recipe_class: str  # "module:Class", under mien.training
    tuning: Mapping[str, float] = field(default_factory=dict)  # what `--set` can change, with the defaults


@dataclass(frozen=True)
class Entry:
    help: str
    minutes: float
    default: Arch
    references: Mapping[str, Arch] = field(default_factory=dict)  # the others that `--arch` picks
    arguments: Mapping[str, str] = field(default_factory=lambda: {"data": ""})  # with their help; `data` takes many
    settings: type[TrainSettings] = TrainSettings
    tasks: tuple[str, ...] = ()  # of the models that it writes, where that is not its own name

    @property
    def archs(self) -> dict[str, Arch]:
        return {"": self.default, **self.references}


PERSON = "One person: a video, a photo or a folder."
SWAP_LOSSES = {"masked": 1, "style": 0, "style-blur": 0, "style-window": 0, "cycle": 0}
ORIGINAL = Arch("swap.original:OriginalRecipe", SWAP_LOSSES | {"masked": 0, "mask-branch": 0})
CYCLEGAN_TUNING = {"cycle": 10, "identity": 1, "pixel-identity": 0, "depth": 3, "generator-updates": 1}
DEEP_UPSCALER = Arch("repair.upscaler:UpscalerRecipe", {"damaged": 0, "perceptual": 0.002, "adversarial": 0})
TUNING_LIMITS = {"masked": 1, "width": 4}  # the rest may reach 1000

RECIPES = {
    "swap": Entry(
        "Learn to swap two people's faces, both ways.",
        2,
        Arch("swap.finetune:FinetuneRecipe", SWAP_LOSSES),
        {"lean": Arch("swap.lean:LeanRecipe", SWAP_LOSSES), "original": ORIGINAL, "original-lowmem": ORIGINAL},
        arguments={"a": PERSON, "b": "The other."},
        settings=SwapSettings,
    ),
    "face": Entry(
        "Learn one person's face, to put on anyone.",
        2,
        Arch("swap.finetune:FinetuneRecipe", {"masked": 1}),
        arguments={"b": PERSON},
        settings=SwapSettings,
        tasks=("swap",),
    ),
    "look": Entry(
        "Learn what sets two groups of faces apart, both ways.",
        10,
        Arch("looks.recipe:LookRecipe", {"emphasis": 1.3}),
        {"cyclegan": Arch("reference.cyclegan:CycleganRecipe", CYCLEGAN_TUNING)},
        arguments={
            "a": "A folder of faces without the look.",
            "b": "A folder of faces with it; or, with --attribute, a table about those in A.",
        },
        settings=LookSettings,
    ),
    "distill": Entry(
        "Teach a lean network to do what another model does.",
        10,
        Arch("distill.recipe:DistillRecipe", {"width": 0}),
        arguments={"teacher": "A look, a swap or an upscaler.", "data": "Photos and videos like those it will get."},
        settings=DistillSettings,
        tasks=("look", "swap", "restore", "upscaler"),
    ),
    "base": Entry(
        "Learn what swaps start from, from photos labelled by person.",
        60,
        Arch("swap.base:BaseRecipe", {"perceptual": 0.12}),
    ),
    "upscaler": Entry(
        "Learn to enlarge pictures, from sharp photos.",
        10,
        Arch("repair.upscaler:UpscalerRecipe", {"damaged": 0.3, "perceptual": 0, "adversarial": 0}),
        {"srresnet": DEEP_UPSCALER, "edsr": DEEP_UPSCALER},
    ),
    "restore": Entry(
        "Learn to repair soft and compressed faces, from sharp portraits.", 10, Arch("repair.restore:RestoreRecipe")
    ),
    "blender": Entry(
        "Learn the colour guide of --blend gp-gan, from portraits.", 3, Arch("repair.blender:BlenderRecipe")
    ),
    "detector": Entry("Learn to find faces, from WIDER FACE.", 30, Arch("analysis.detector:DetectorRecipe")),
    "landmarks": Entry(
        "Learn landmarks, from photos with .pts, .asf or dlib XML points.",
        30,
        Arch("analysis.landmarks:LandmarksRecipe", {"rate": 0.004}),
        dict.fromkeys(("nose", "imm58", "resnet18", "fan", "fan4"), Arch("reference.keypoints:KeypointsRecipe")),
    ),
    "identity": Entry(
        "Learn to tell people apart, from photos labelled by person.",
        30,
        Arch("analysis.identity:IdentityRecipe", {"teacher": 0}),
    ),
    "mask": Entry("Learn what covers a face, from photos with label maps.", 10, Arch("analysis.mask:MaskRecipe")),
    "mtcnn": Entry(
        "Learn the reference MTCNN detector, from WIDER FACE.",
        10,
        Arch("reference.mtcnn:MtcnnRecipe"),
        tasks=("detector",),
    ),
}


def make_settings(recipe: str, data: Sequence[PathName], folder: Path, given: Mapping[str, Any]) -> TrainSettings:
    """Check the options that were `given`. One that is None, empty or at its default counts as not given."""
    check_choice("recipe", recipe, RECIPES)
    entry = RECIPES[recipe]
    defaults = {name: one.default for row in RECIPES.values() for name, one in row.settings.list_options().items()}
    options = {name: value for name, value in given.items() if value not in (None, [], defaults.get(name))}
    arch, changes = options.pop("arch", ""), dict(options.pop("tuning", {}))
    if arch not in entry.archs:
        others = ", ".join(entry.references) or "none"
        raise UsageError(f"{recipe} has no arch {arch!r}; beside its default it has: {others}")
    known = entry.archs[arch].tuning
    for name, value in changes.items():
        if name not in known:
            raise UsageError(f"this method has no setting {name!r}; it has: {', '.join(known) or 'none'}")
        check_range(name, value, 0, TUNING_LIMITS.get(name, 1000))
    if foreign := options.keys() - entry.settings.list_options().keys() - {"minutes"}:
        raise UsageError(f"{recipe} has no option {min(foreign)}")
    if len(data) < len(entry.arguments) or (len(data) > len(entry.arguments) and "data" not in entry.arguments):
        raise UsageError(f"{recipe} takes {' '.join(entry.arguments).upper()}, and was given {len(data)} inputs")
    options = {"minutes": entry.minutes, "arch": arch, "tuning": {**known, **changes}, "changes": changes} | options
    return entry.settings(recipe=recipe, data=data, folder=folder, **options)
