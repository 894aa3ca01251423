"""The Morph, Upscale and Inspect tabs."""

import shutil
from pathlib import Path
from typing import Any

import gradio as gr

from mien import api
from mien.core.options import MORPH_FPS
from mien.errors import MienError
from mien.web import preview
from mien.web.markup import views
from mien.web.storage import Visitor
from mien.web.widgets import JobPanel, Updates, Work, drop, on, reading, view

AVERAGE = "average.jpg"
MORPH_RESULTS = [("Video", "morph.mp4"), ("GIF", "morph.gif"), ("The average face", AVERAGE)]


def morph_plan(visitor: Visitor, entry: Path, keys: list[str], name: str, seconds: float, loop: bool) -> Work:
    words = ["morph", *visitor.gather(keys, entry / "in"), "-o", entry / "out" / name]
    if name == AVERAGE:
        return "photos", [*words, "--average"]
    words += ["--frames", round(seconds * MORPH_FPS)]
    return "videos", [*words, "--loop"] if loop else words


def morph_tab(opening: Any) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(min_width=300):
            photos = drop("morph-photos", "Drop two or more photos, in order", many=True, selfie=True)
            result = gr.Radio(MORPH_RESULTS, value="morph.mp4", label="Make")
            seconds = gr.Slider(0.5, 10, 2, step=0.5, label="Seconds from face to face", buttons=[])
            loop = gr.Checkbox(label="Return to the first face")
        with gr.Column(min_width=300):
            panel = JobPanel("morphs", "Make the morph")
    panel.wire(opening, morph_plan, [photos, result, seconds, loop])


def upscale_plan(visitor: Visitor, entry: Path, keys: list[str], scale: int, restore: bool) -> Work:
    (source,) = visitor.gather(keys[:1], entry / "in")
    verb = ["edit", "--with", "restore"] if restore else ["upscale"]
    output = entry / "out" / preview.name_result(source)
    # Enlarging a large photo takes as long as editing a video.
    return "videos", [*verb, source, "--scale", scale, "-o", output]


def upscale_tab(opening: Any) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(min_width=300):
            file = drop("upscale-file", "Drop a photo or a video to enlarge")
            scale = gr.Radio([("2 times", 2), ("4 times", 4)], value=2, label="Enlarge")
            restore = gr.Checkbox(label="Also restore soft or damaged faces")
        with gr.Column(min_width=300):
            panel = JobPanel("upscales", "Enlarge")
    panel.wire(opening, upscale_plan, [file, scale, restore])


def inspect_tab() -> None:
    files = drop("inspect-files", "Drop photos, videos or .onnx models", many=True)
    bundled = gr.Dropdown([card["name"] for card in api.models()], value=None, label="Or a bundled model")
    alert, facts = view(), view(elem_id="facts")

    def of_files(visitor: Visitor, keys: list[str]) -> Updates:
        markup, entry = "", visitor.new_entry("inspected")
        try:
            # Side by side, so that a .c2pa file is found beside the file that it signs.
            paths = visitor.gather(keys, entry / "in") if keys else []
            for path in reversed([path for path in paths if path.suffix != ".c2pa"]):
                try:
                    with reading:
                        markup += views.facts(path.name, api.inspect(path))
                except MienError as error:
                    markup += views.alert(visitor.plain(error))
        finally:
            shutil.rmtree(entry)
        return {facts: markup}

    on([files.input], of_files, [files], [alert, facts])
    on(
        [bundled.input],
        lambda _, name: {facts: views.facts(name, api.inspect(name))} if name else {},
        [bundled],
        [alert, facts],
    )
