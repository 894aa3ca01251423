"""`mien train`: a command for each recipe."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mien
from mien.cli.reporting import print_paths, reporting
from mien.core.settings import ARCHS, RECIPE_MINUTES, TUNING

train = typer.Typer(help="Train a model. The same command again resumes.", no_args_is_help=True)

Folder = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]
Minutes = Annotated[float, Option(help="Time for the whole command.")]
Device = Annotated[str, Option(help="cpu, cuda, or auto for cuda where there is one.")]
Size = Annotated[int, Option(help="256 for a larger, sharper model, which wants an hour or a GPU.")]
Base = Annotated[str, Option(metavar="MODEL", help="Start from a base of your own, or from none.")]


def arch_option(recipe: str) -> Any:
    return Option(help=f"A reference network: {', '.join(ARCHS.get(recipe, ()))}.", hidden=recipe not in ARCHS)


def set_option(recipe: str) -> Any:
    names = dict.fromkeys(name for (own, _), defaults in TUNING.items() if own == recipe for name in defaults)
    return Option("--set", metavar="NAME=NUMBER", help=f"Tune the method: {', '.join(names)}.", hidden=not names)


def run(recipe: str, *data: Path | str, changes: list[str] | None = None, **options: Any) -> None:
    try:
        tuning = {name: float(value) for name, value in (each.split("=") for each in changes or ())}
    except ValueError:
        raise typer.BadParameter("--set takes NAME=NUMBER") from None
    with reporting() as progress:
        print_paths(lambda: mien.train(recipe, *data, tuning=tuning, progress=progress, **options))


@train.command()
def swap(
    a: Annotated[Path, Argument(help="One person: a video, a photo or a folder.")],
    b: Annotated[Path, Argument(help="The other.")],
    output: Folder,
    minutes: Minutes = RECIPE_MINUTES["swap"],
    a_is: Annotated[Path | None, Option(metavar="PHOTO", help="Which person in A, if not the one seen most.")] = None,
    b_is: Annotated[Path | None, Option(metavar="PHOTO", help="Which person in B.")] = None,
    size: Size = 128,
    base: Base = "base",
    arch: Annotated[str, arch_option("swap")] = "",
    changes: Annotated[list[str] | None, set_option("swap")] = None,
    device: Device = "auto",
) -> None:
    """Learn to swap two people's faces, both ways."""
    method: dict[str, Any] = {"size": size, "base": base, "arch": arch, "changes": changes, "device": device}
    run("swap", a, b, output=output, minutes=minutes, who=(a_is, b_is), **method)


@train.command()
def face(
    b: Annotated[Path, Argument(help="One person: a video, a photo or a folder.")],
    output: Folder,
    minutes: Minutes = RECIPE_MINUTES["face"],
    b_is: Annotated[Path | None, Option(metavar="PHOTO", help="Which person in B, if not the one seen most.")] = None,
    size: Size = 128,
    base: Base = "base",
    changes: Annotated[list[str] | None, set_option("face")] = None,
    device: Device = "auto",
) -> None:
    """Learn one person's face, to put on anyone."""
    run("face", b, output=output, minutes=minutes, who=(b_is,), size=size, base=base, changes=changes, device=device)


@train.command()
def distill(
    teacher: Annotated[str, Argument(help="A look, a swap or an upscaler.")],
    data: Annotated[list[Path], Argument(help="Photos and videos like those that it will be used on.")],
    output: Folder,
    minutes: Minutes = RECIPE_MINUTES["distill"],
    changes: Annotated[list[str] | None, set_option("distill")] = None,
    device: Device = "auto",
) -> None:
    """Teach a lean network to do what another model does."""
    run("distill", teacher, *data, output=output, minutes=minutes, changes=changes, device=device)


@train.command()
def look(
    a: Annotated[Path, Argument(help="A folder of faces without the look.")],
    b: Annotated[Path, Argument(help="A folder of faces with it; or, with --attribute, a table about those in A.")],
    output: Folder,
    minutes: Minutes = RECIPE_MINUTES["look"],
    attribute: Annotated[str, Option(metavar="COLUMN", help="The table's column that marks the look.")] = "",
    names: Annotated[tuple[str, str] | None, Option(help="For the cards of a-to-b and b-to-a.")] = None,
    arch: Annotated[str, arch_option("look")] = "",
    changes: Annotated[list[str] | None, set_option("look")] = None,
    device: Device = "auto",
) -> None:
    """Learn what sets two groups of faces apart, both ways."""
    method: dict[str, Any] = {
        "attribute": attribute,
        "names": names or (),
        "arch": arch,
        "changes": changes,
        "device": device,
    }
    run("look", a, b, output=output, minutes=minutes, **method)


def add_recipe(recipe: str, summary: str) -> None:
    @train.command(recipe, help=summary)
    def command(
        data: list[Path],
        output: Folder,
        minutes: Minutes = RECIPE_MINUTES[recipe],
        arch: Annotated[str, arch_option(recipe)] = "",
        changes: Annotated[list[str] | None, set_option(recipe)] = None,
        device: Device = "auto",
    ) -> None:
        run(recipe, *data, output=output, minutes=minutes, arch=arch, changes=changes, device=device)


add_recipe("base", "Learn what swaps start from, from photos labelled by person.")
add_recipe("upscaler", "Learn to enlarge pictures, from sharp photos.")
add_recipe("restore", "Learn to repair soft and compressed faces, from sharp portraits.")
add_recipe("blender", "Learn the colour guide of --blend gp-gan, from portraits.")
add_recipe("detector", "Learn to find faces, from WIDER FACE.")
add_recipe("mtcnn", "Learn the reference MTCNN detector, from WIDER FACE.")
add_recipe("landmarks", "Learn landmarks, from photos with .pts, .asf or dlib XML points.")
add_recipe("identity", "Learn to tell people apart, from photos labelled by person.")
add_recipe("mask", "Learn what covers a face, from photos with label maps.")
