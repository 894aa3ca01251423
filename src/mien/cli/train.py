"""`mien train`: a command for each row of the table of recipes."""

import inspect
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mien
from mien.cli.reporting import print_paths, reporting
from mien.training.registry import RECIPES, Entry

train = typer.Typer(help="Train a model. The same command again resumes.", no_args_is_help=True)

Folder = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]


def declare(name: str, kind: Any, how: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[kind, how], default=default)


def declare_all(entry: Entry) -> list[inspect.Parameter]:
    archs = ", ".join(entry.references)
    tunable = ", ".join(dict.fromkeys(name for arch in entry.archs.values() for name in arch.tuning))
    set_option = Option("--set", metavar="NAME=NUMBER", help=f"Tune the method: {tunable}.", hidden=not tunable)
    parameters = [
        declare(name, list[str] if name == "data" else str, Argument(help=text))
        for name, text in entry.arguments.items()
    ]
    parameters += [
        inspect.Parameter("output", inspect.Parameter.KEYWORD_ONLY, annotation=Folder),
        declare("minutes", float, Option(help="Time for the whole command."), entry.minutes),
        declare("arch", str, Option(help=f"A reference network: {archs}.", hidden=not archs), ""),
        declare("changes", list[str], set_option, None),
    ]
    for field in fields(entry.settings):
        facts = field.metadata
        if field.name == "who":  # an option for each source
            for name in entry.arguments:
                how = Option(metavar=facts["metavar"], help=facts["help"].format(name.upper()))
                parameters.append(declare(f"{name}_is", facts["kind"], how, None))
        elif facts:
            how = Option(facts["flag"] or f"--{field.name}", metavar=facts["metavar"], help=facts["help"])
            parameters.append(declare(field.name, facts["kind"], how, field.default or None))
    return parameters


def add_command(recipe: str, entry: Entry) -> None:
    def command(changes: list[str] | None, **options: Any) -> None:
        try:
            tuning = {name: float(value) for name, value in (each.split("=") for each in changes or ())}
        except ValueError:
            raise typer.BadParameter("--set takes NAME=NUMBER") from None
        data = [options.pop(name) for name in entry.arguments if name != "data"] + options.pop("data", [])
        who = [options.pop(f"{name}_is") for name in entry.arguments if f"{name}_is" in options]
        with reporting() as progress:
            print_paths(lambda: mien.train(recipe, *data, who=who, tuning=tuning, progress=progress, **options))

    # Typer reads a command's options from its signature.
    command.__signature__ = inspect.Signature(parameters := declare_all(entry))  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    train.command(recipe, help=entry.help)(command)


for row in RECIPES.items():
    add_command(*row)
