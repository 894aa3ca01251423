"""The Edit tab."""

from pathlib import Path
from typing import Any

import gradio as gr

from mien import api
from mien.core.options import MOST_STRENGTH
from mien.editing.edits import EDIT_TASKS
from mien.errors import MienError, UsageError
from mien.web import preview
from mien.web.markup import views
from mien.web.runs import list_models
from mien.web.storage import Visitor
from mien.web.widgets import JobPanel, Updates, Work, drop, kept, on, picker, reading, script, view

FIRST_LOOK = "smile"


def format_mark(mark: preview.Mark) -> str:
    return f"{float(mark.time)}:{mark.index}"


def parse_marks(keys: list[str]) -> list[preview.Mark]:
    return [preview.Mark(float(time), int(index)) for time, index in (key.split(":") for key in keys)]


class EditTab:
    def __init__(self, opening: Any, tab: gr.Tab) -> None:
        self.bundled = [card["name"] for card in api.models() if card["task"] in EDIT_TASKS]
        self.bundled.sort(key=lambda name: name != FIRST_LOOK)
        with gr.Row(elem_classes="workspace"):
            with gr.Column(scale=3, min_width=300):
                self.file = drop("edit-file", "Drop a photo or a video", selfie=True)
                with picker("faces") as self.faces:
                    self.viewer = view(js=script("compare.js"), elem_id="viewer")
                self.opened, self.alert = kept(), view()
                self.strength = gr.Slider(0, MOST_STRENGTH, 1, step=0.05, label="Strength", buttons=[])
                self.moment = gr.Slider(0, 1, 0, step=0.01, label="Preview at second", visible=False, buttons=[])
            with gr.Column(scale=2, min_width=300):
                with picker("looks", [FIRST_LOOK]) as self.looks:
                    self.thumbnails = view()
                self.looks_alert = view()
                panel = JobPanel("edits", "Make the signed file")
                with gr.Accordion("Use a model file of your own", open=False):
                    self.own = drop("edit-models", "Drop .onnx files made by mien", many=True)
        choice = [self.opened, self.looks, self.strength, self.faces]
        on([self.file.input], self.open, [self.file], [self.alert, self.opened, self.faces, self.moment, self.viewer])
        moves = [self.opened.change, self.faces.change, self.looks.change, self.strength.change, self.moment.change]
        on(moves, self.compare, [self.moment, *choice], [self.alert, self.viewer])
        on(
            [opening, tab.select, self.opened.change, self.faces.input, self.moment.release, self.own.input],
            self.offer,
            [self.moment, self.opened, self.looks, self.faces, self.own],
            [self.looks_alert, self.thumbnails],
        )
        panel.wire(opening, self.plan, choice)

    def models(self, visitor: Visitor, keys: list[str]) -> list[str | Path]:
        return [key if key in self.bundled else visitor.use(key) for key in keys]

    def open(self, visitor: Visitor, keys: list[str]) -> Updates:
        closed = {self.opened: "", self.faces: [], self.viewer: "", self.moment: gr.update(value=0, visible=False)}
        if not keys:
            return closed
        try:
            with reading:
                seconds = preview.load_scene(visitor.use(keys[0]), 0).seconds
        except MienError as error:
            return {**closed, self.alert: views.alert(visitor.plain(error))}
        moment = gr.update(value=0, maximum=round(seconds, 2) or 1, visible=bool(seconds))
        return {self.opened: keys[0], self.faces: [], self.moment: moment}

    def compare(
        self, visitor: Visitor, moment: float, key: str, looks: list[str], strength: float, faces: list[str]
    ) -> Updates:
        if not key:
            return {self.alert: gr.skip(), self.viewer: ""}
        path, marks, alert = visitor.use(key), parse_marks(faces), ""
        with reading:
            scene = preview.load_scene(path, moment)
            buttons = [format_mark(mark) for mark in preview.mark_faces(path, moment, marks)]
            try:
                after = preview.render_scene(path, moment, self.models(visitor, looks), strength, marks)
            except MienError as error:  # the picture stays, as clicking a face may be the cure
                after, alert = scene.jpeg, views.alert(visitor.plain(error))
        return {self.alert: alert, self.viewer: views.compare(scene, after, buttons, faces)}

    def offer(
        self, visitor: Visitor, moment: float, key: str, looks: list[str], faces: list[str], own: list[str]
    ) -> Updates:
        titles = {name: name.capitalize() for name in self.bundled} | list_models(visitor)
        titles |= {each: each.rpartition("/")[2] for each in own}
        titles |= {each: "Deleted" for each in looks if each not in titles}  # so that it can be switched off
        pictures, alert = {}, ""
        with reading:
            if (path := visitor.find(key)) and (face_shown := self.choose_face(path, moment, faces)):
                for look in titles:
                    try:
                        pictures[look] = preview.render_thumbnail(path, face_shown, *self.models(visitor, [look]))
                    except MienError as error:
                        alert = views.alert(visitor.plain(error))
        return {self.looks_alert: alert, self.thumbnails: views.looks(titles, pictures)}

    @staticmethod
    def choose_face(path: Path, moment: float, faces: list[str]) -> preview.Mark | None:
        """Whom the thumbnails show: the face that was clicked last, or else the largest."""
        if faces:
            return parse_marks(faces)[-1]
        widths = [face.box[2] - face.box[0] for face in preview.load_scene(path, moment).faces]
        return preview.Mark(moment, widths.index(max(widths))) if widths else None

    def plan(
        self, visitor: Visitor, entry: Path, key: str, looks: list[str], strength: float, faces: list[str]
    ) -> Work:
        if not key:
            raise UsageError("add a photo or a video first")
        if not looks:
            raise UsageError("choose a look first")
        upload, (source,) = visitor.use(key), visitor.gather([key], entry / "in")
        words = ["edit", source, "-o", entry / "out" / preview.name_result(source), "--strength", strength]
        for look in looks:
            words += ["--with", look if look in self.bundled else visitor.gather([look], entry / "models")[0]]
        with reading:
            words += preview.narrow_edit(upload, parse_marks(faces), entry, source)
            lane = "videos" if preview.load_scene(upload, 0).seconds else "photos"
        return lane, words
