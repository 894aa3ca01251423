"""`mien train`: a command for each row of the table of recipes."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mien
from mien.cli.flags import declare_flag
from mien.cli.reporting import print_paths, reporting
from mien.training.registry import RECIPES, Entry

train = typer.Typer(help="Train a model. The same command again resumes.", no_args_is_help=True)

Folder = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]


def declare(name: str, annotation: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def declare_parameters(entry: Entry) -> list[inspect.Parameter]:
    archs = ", ".join(entry.references)
    tunable = ", ".join(dict.fromkeys(name for arch in entry.archs.values() for name in arch.tuning))
    set_option = Option("--set", metavar="NAME=NUMBER", help=f"Tune the method: {tunable}.", hidden=not tunable)
    kinds = dict.fromkeys(entry.arguments, str) | {"data": list[str]}
    parameters = [
        *(declare(name, Annotated[kinds[name], Argument(help=text)]) for name, text in entry.arguments.items()),
        declare("output", Folder),
        declare("minutes", Annotated[float, Option(help="Time for the whole command.")], entry.minutes),
        declare("arch", Annotated[str, Option(help=f"A reference network: {archs}.", hidden=not archs)], ""),
        declare("changes", Annotated[list[str], set_option], None),
    ]
    for name, option in entry.settings.list_options().items():
        if name == "who":  # a flag for each source
            for source in entry.arguments:
                for_source = replace(option, help=option.help % source.upper())
                parameters.append(declare_flag(f"{source}_is", Path, for_source))
        else:
            parameters.append(declare_flag(name, str, option))
    return parameters


def add_command(recipe: str, entry: Entry) -> None:
    def command(**options: Any) -> None:
        changes = options.pop("changes") or ()
        try:
            tuning = {name: float(value) for name, value in (each.split("=") for each in changes)}
        except ValueError:
            raise typer.BadParameter("--set takes NAME=NUMBER") from None
        data = [options.pop(name) for name in entry.arguments if name != "data"] + options.pop("data", [])
        who = [options.pop(f"{name}_is") for name in entry.arguments if f"{name}_is" in options]
        with reporting() as progress:
            print_paths(lambda: mien.train(recipe, *data, who=who, tuning=tuning, progress=progress, **options))

    # Typer reads a command's options from its signature.
    command.__signature__ = inspect.Signature(declare_parameters(entry))  # type: ignore[attr-defined]
    train.command(recipe, help=entry.help)(command)


for row in RECIPES.items():
    add_command(*row)
