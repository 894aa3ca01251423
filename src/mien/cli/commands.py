"""Each command, as a thin call to its verb."""

import inspect as signatures
import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mien
from mien.cli.faces import print_faces, print_in_order, print_json
from mien.cli.flags import declare_flag
from mien.cli.inspect import inspect
from mien.cli.reporting import print_fields, report_events, reporting
from mien.cli.train import Folder, train
from mien.core import options as tables
from mien.core.events import Event, Written
from mien.errors import needing_extra

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(train, name="train")

Inputs = Annotated[list[Path], Argument(help="Photos, videos or folders.", readable=False)]
Output = Annotated[Path | None, Option("--output", "-o", help="A file, or a folder. By default, beside the input.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def command(*option_tables: type) -> Callable[[Callable[..., None]], None]:
    """Add a command, with a flag for each option of the tables. Its `**options` get those that have a value."""

    def add(function: Callable[..., None]) -> None:
        def run(**given: Any) -> None:
            function(**{name: value for name, value in given.items() if value not in (None, [])})

        options = {name: each for table in option_tables for name, each in tables.list_options(table).items()}
        names = sorted(options, key=lambda name: name in tables.FileOptions.__annotations__)  # its own come first
        *own, _ = signatures.signature(function).parameters.values()
        flags = [declare_flag(name, *options[name]) for name in names]
        run.__signature__ = signatures.Signature([*own, *flags])  # type: ignore[attr-defined]
        app.command(function.__name__, help=function.__doc__)(run)

    return add


def print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"mien {version('mien')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Edit faces in photos and video. Every edit is marked as one."""


@command(tables.EditOptions)
def edit(
    inputs: Inputs,
    models: Annotated[
        list[str],
        Option("--with", metavar="MODEL", help="A name from `mien models`, an .onnx file or hf://... Repeat to chain."),
    ],
    output: Output = None,
    **options: Any,
) -> None:
    """Edit faces with one or more models."""
    with report_events() as emit:
        mien.edit(inputs, models, output, on_event=emit, **options)


@command(tables.UpscaleOptions)
def upscale(inputs: Inputs, output: Output = None, **options: Any) -> None:
    """Enlarge photos and video."""
    with report_events() as emit:
        mien.upscale(inputs, output, on_event=emit, **options)


@command(tables.DetectOptions, tables.OverwriteOptions)
def detect(
    inputs: Inputs,
    as_json: Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write a copy with the faces drawn on.")] = None,
    **options: Any,
) -> None:
    """Find faces and their 68 landmarks."""
    with report_events() as emit:

        def hide_paths(event: Event) -> None:
            if not isinstance(event, Written):
                emit(event)

        if output and as_json:
            with print_in_order(inputs) as add:
                mien.overlay(inputs, output, on_faces=add, on_event=hide_paths, **options)
        elif output:
            mien.overlay(inputs, output, on_event=emit, **options)
        else:
            del options["overwrite"]
            show = print_json if as_json else print_faces
            with closing(mien.detect(inputs, on_event=emit, **options)) as frames:
                for found in frames:
                    show(found)


@command(tables.MorphOptions)
def morph(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them, in order.", readable=False)],
    output: Annotated[Path, Option("--output", "-o", help="A video, a .gif or .webp, or a folder for frames.")],
    **options: Any,
) -> None:
    """Morph from face to face, or average faces."""
    with report_events() as emit:
        mien.morph(photos, output, on_event=emit, **options)


@command(tables.ExtractOptions)
def extract(inputs: Inputs, output: Folder, **options: Any) -> None:
    """Write aligned faces, in a folder for each person."""
    with report_events() as emit:
        mien.extract(inputs, output, on_event=emit, **options)


@app.command()
def evaluate(
    model: str,
    data: Annotated[
        list[Path],
        Argument(help="A labelled set. For a swap: footage to change, then perhaps footage of the new face."),
    ],
    as_json: Json = False,
) -> None:
    """Score a swap on footage, or a detector, landmarker, identity, mask or upscaler on a labelled set."""
    with reporting() as progress:
        scores = mien.evaluate(model, data, progress=progress)
    print(json.dumps(scores)) if as_json else print_fields(scores)


@command(tables.ExportOptions)
def export(
    model: str,
    output: Annotated[Path | None, Option("--output", "-o", help="An .onnx or .ort file, if not NAME-small.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write a smaller, faster copy of a model, unless it would be visibly worse."""
    with reporting() as progress:
        facts = mien.export(model, output, progress=progress, **options)
    print(json.dumps(facts)) if as_json else print_fields(facts)


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 7860,
    host: Annotated[str, Option(help="The address to listen on. By default, only this computer.")] = "127.0.0.1",
    password: Annotated[str | None, Option(envvar="MIEN_PASSWORD", help="Ask every visitor for this.")] = None,
) -> None:
    """Open mien in a web browser."""
    with reporting(), needing_extra("web"):
        from mien.web import serve

        serve(host=host, port=port, password=password)


@app.command()
def models(as_json: Json = False) -> None:
    """List the bundled models."""
    for card in mien.models():
        print(json.dumps(card) if as_json else f"{card['name']:<10} {card['description']}")


app.command()(inspect)
