"""`mien train`: a command for each recipe."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mien
from mien.cli.reporting import print_paths, reporting
from mien.settings import ARCHS, RECIPE_MINUTES, TUNING

train = typer.Typer(help="Train a model. The same command again resumes.", no_args_is_help=True)

Folder = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]
Minutes = Annotated[float, Option(help="Time for the whole command.")]


def arch_option(recipe: str) -> Any:
    return Option(help=f"A reference network: {', '.join(ARCHS.get(recipe, ()))}.", hidden=recipe not in ARCHS)


def set_option(recipe: str) -> Any:
    names = dict.fromkeys(name for (own, _), defaults in TUNING.items() if own == recipe for name in defaults)
    return Option("--set", metavar="NAME=NUMBER", help=f"Tune the method: {', '.join(names)}.", hidden=not names)


def run(recipe: str, *data: Path, changes: list[str] | None = None, **options: Any) -> None:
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
) -> None:
    """Learn to swap two people's faces, both ways."""
    run("swap", a, b, output=output, minutes=minutes, who=(a_is, b_is))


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
) -> None:
    """Learn what sets two groups of faces apart, both ways."""
    run(
        "look", a, b, output=output, minutes=minutes, attribute=attribute, names=names or (), arch=arch, changes=changes
    )


def add_recipe(recipe: str, summary: str) -> None:
    @train.command(recipe, help=summary)
    def command(
        data: list[Path],
        output: Folder,
        minutes: Minutes = RECIPE_MINUTES[recipe],
        arch: Annotated[str, arch_option(recipe)] = "",
        changes: Annotated[list[str] | None, set_option(recipe)] = None,
    ) -> None:
        run(recipe, *data, output=output, minutes=minutes, arch=arch, changes=changes)


add_recipe("upscaler", "Learn to enlarge pictures, from sharp photos.")
add_recipe("restore", "Learn to repair soft and compressed faces, from sharp portraits.")
add_recipe("blender", "Learn the colour guide of --blend gp-gan, from portraits.")
add_recipe("detector", "Learn to find faces, from WIDER FACE.")
add_recipe("mtcnn", "Learn the reference MTCNN detector, from WIDER FACE.")
add_recipe("landmarks", "Learn landmarks, from photos with .pts, .asf or dlib XML points.")
add_recipe("identity", "Learn to tell people apart, from photos labelled by person.")
add_recipe("mask", "Learn what covers a face, from photos with label maps.")
