"""Each command, as a thin call to its verb."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mien
from mien.cli.faces import lines_by_file, print_faces, print_json
from mien.cli.inspect import inspect
from mien.cli.reporting import print_fields, print_paths, reporting
from mien.cli.train import Folder, train
from mien.core.settings import BLEND_NAMES, COLOR_NAMES, DEVICES, EASES, EditSettings, MorphSettings
from mien.errors import needing_extra

app = typer.Typer(
    help="Edit faces in photos and video. Every edit is marked as one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(train, name="train")

Inputs = Annotated[list[Path], Argument(help="Photos, videos or folders.", readable=False)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
Quality = Annotated[int | None, Option(help="Encoder quality, 1 to 100.")]
Faces = Annotated[Path | None, Option(metavar="FILE", help="Use these lines of `mien detect --json`.")]
Certificate = Annotated[Path | None, Option(envvar="MIEN_CERTIFICATE", help="Sign with this PEM chain.")]
Key = Annotated[Path | None, Option(envvar="MIEN_KEY", help="The certificate's PEM key.")]
Output = Annotated[Path | None, Option("--output", "-o", help="A file, or a folder. By default, beside the input.")]
Start = Annotated[float | None, Option(help="Keep the video from this second.")]
End = Annotated[float | None, Option(help="Keep the video up to this second.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help=f"What runs the models: {', '.join(DEVICES)}.")]
Encoder = Annotated[str | None, Option(metavar="NAME", help="The video encoder, such as h264_nvenc or libx265.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster: HOST:PORT.")]


@app.command()
def edit(
    inputs: Inputs,
    models: Annotated[
        list[str],
        Option("--with", metavar="MODEL", help="A name from `mien models`, an .onnx file or hf://... Repeat to chain."),
    ],
    output: Output = None,
    only: Annotated[
        list[Path] | None, Option(metavar="PHOTO", help="Change only this person. Repeat for more.")
    ] = None,
    all_faces: Annotated[bool, Option("--all", help="Change every face.")] = False,
    strength: Annotated[
        list[float] | None, Option(help="From 0 (none) through 1 to 2 (exaggerated). Once, or once for each model.")
    ] = None,
    color: Annotated[str | None, Option(help=f"Colour matching: {', '.join(COLOR_NAMES)}.")] = None,
    blend: Annotated[str, Option(help=f"Joining the edge: {', '.join(BLEND_NAMES)}.")] = EditSettings.blend,
    scale: Annotated[int, Option(help="Enlarge the whole result 2 or 4 times.")] = 1,
    faces: Faces = None,
    start: Start = None,
    end: End = None,
    quality: Quality = None,
    overwrite: Overwrite = False,
    certificate: Certificate = None,
    key: Key = None,
    device: Device = "auto",
    encoder: Encoder = None,
    cluster: Cluster = None,
) -> None:
    """Edit faces with one or more models."""
    with reporting() as progress:
        print_paths(
            lambda: mien.edit(
                inputs,
                models,
                output,
                only=only or (),
                all_faces=all_faces,
                strength=strength or 1.0,
                color=color,
                blend=blend,
                scale=scale,
                faces=faces,
                start=start,
                end=end,
                quality=quality,
                overwrite=overwrite,
                certificate=certificate,
                key=key,
                device=device,
                encoder=encoder,
                cluster=cluster,
                progress=progress,
            )
        )


@app.command()
def upscale(
    inputs: Inputs,
    output: Output = None,
    scale: Annotated[int, Option(help="2 or 4.")] = 2,
    model: Annotated[str, Option("--with", metavar="MODEL", help="An upscaler of your own.")] = "upscaler",
    start: Start = None,
    end: End = None,
    quality: Quality = None,
    overwrite: Overwrite = False,
    certificate: Certificate = None,
    key: Key = None,
    device: Device = "auto",
    encoder: Encoder = None,
    cluster: Cluster = None,
) -> None:
    """Enlarge photos and video."""
    with reporting() as progress:
        print_paths(
            lambda: mien.upscale(
                inputs,
                output,
                scale=scale,
                model=model,
                start=start,
                end=end,
                quality=quality,
                overwrite=overwrite,
                certificate=certificate,
                key=key,
                device=device,
                encoder=encoder,
                cluster=cluster,
                progress=progress,
            )
        )


@app.command()
def detect(
    inputs: Inputs,
    as_json: Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write a copy with the faces drawn on.")] = None,
    detector: Annotated[str, Option(metavar="MODEL", help="Also mtcnn or hog.")] = "detector",
    landmarker: Annotated[str, Option(metavar="MODEL")] = "landmarks",
    overwrite: Overwrite = False,
    device: Device = "auto",
    cluster: Cluster = None,
) -> None:
    """Find faces and their 68 landmarks."""
    options: dict[str, Any] = {"detector": detector, "landmarker": landmarker, "device": device, "cluster": cluster}
    with reporting() as progress:
        if output and as_json:
            with lines_by_file(inputs) as add:
                mien.overlay(inputs, output, overwrite=overwrite, on_faces=add, progress=progress, **options)
        elif output:
            print_paths(lambda: mien.overlay(inputs, output, overwrite=overwrite, progress=progress, **options))
        else:
            with closing(mien.detect(inputs, progress=progress, **options)) as frames:
                for found in frames:
                    print_json(found) if as_json else print_faces(found)


@app.command()
def morph(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them, in order.", readable=False)],
    output: Annotated[Path, Option("--output", "-o", help="A video, a .gif or .webp, or a folder for frames.")],
    average: Annotated[bool, Option("--average", help="Write the mean face, as one photo.")] = False,
    frames: Annotated[int, Option(help="From one photo to the next, both included.")] = MorphSettings.frames,
    fps: Annotated[float, Option(help="Frames a second.")] = MorphSettings.fps,
    hold: Annotated[float, Option(help="Seconds to rest on each photo.")] = MorphSettings.hold,
    ease: Annotated[str, Option(help=f"{' or '.join(EASES)}.")] = MorphSettings.ease,
    loop: Annotated[bool, Option("--loop", help="Return to the first photo.")] = False,
    size: Annotated[int | None, Option(help="Side in pixels: by default 1024, or 512 for an animation.")] = None,
    only: Annotated[list[Path] | None, Option(metavar="PHOTO", help="In group photos, take this person.")] = None,
    faces: Faces = None,
    quality: Quality = None,
    overwrite: Overwrite = False,
    certificate: Certificate = None,
    key: Key = None,
    device: Device = "auto",
) -> None:
    """Morph from face to face, or average faces."""
    with reporting() as progress:
        print_paths(
            lambda: [
                mien.morph(
                    photos,
                    output,
                    average=average,
                    frames=frames,
                    fps=fps,
                    hold=hold,
                    ease=ease,
                    loop=loop,
                    size=size,
                    only=only or (),
                    faces=faces,
                    quality=quality,
                    overwrite=overwrite,
                    certificate=certificate,
                    key=key,
                    device=device,
                    progress=progress,
                )
            ]
        )


@app.command()
def extract(
    inputs: Inputs,
    output: Folder,
    size: Annotated[int, Option(help="Side of each crop, in pixels.")] = 256,
    device: Device = "auto",
) -> None:
    """Write aligned faces, in a folder for each person."""
    with reporting() as progress:
        print_paths(lambda: mien.extract(inputs, output, size=size, device=device, progress=progress))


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


@app.command()
def export(
    model: str,
    output: Annotated[
        Path | None, Option("--output", "-o", help="An .onnx or .ort file. By default, NAME-small.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option(help="Photos, videos or folders to calibrate and check on. By default, two portraits."),
    ] = None,
    int8: Annotated[bool, Option(help="Compute in 8-bit integers.")] = True,
    low_rank: Annotated[bool, Option("--low-rank", help="Split convolutions into thinner pairs.")] = False,
    mobile: Annotated[bool, Option("--mobile", help="Write ONNX Runtime's mobile format, .ort.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a smaller, faster copy of a model, unless it would be visibly worse."""
    with reporting() as progress:
        facts = mien.export(
            model,
            output,
            data=data or (),
            int8=int8,
            low_rank=low_rank,
            mobile=mobile,
            overwrite=overwrite,
            progress=progress,
        )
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
