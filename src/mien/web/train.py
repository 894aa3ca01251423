"""The Train tab."""

import shutil
from functools import partial
from typing import Any

import gradio as gr

from mien.errors import MienError, UsageError, blame
from mien.training.registry import RECIPES
from mien.training.settings import SWAP_SIZES
from mien.web import preview
from mien.web.edit import EditTab
from mien.web.markup import views
from mien.web.runs import MODEL_TITLES, SIDES, command, keep_options, list_models, make_title, portrait_file
from mien.web.storage import RUNS, Visitor
from mien.web.widgets import Updates, drop, on, picker, reading, show_status, view

KINDS = [("Swap two people", "swap"), ("Put Person B's face on anyone", "face")]
SIZES = list(zip(("Standard", "Sharper, for long runs"), SWAP_SIZES, strict=True))
CONSENT = "Everyone whose face is learned has agreed to it"
FEWEST_MINUTES, MOST_MINUTES = 0.5, 60
POLL_SECONDS = 2  # redrawing the page takes time from training
ASK_BEFORE_DELETING = "run => [confirm('Delete this run, with its footage and its models?') ? run : []]"


class Footage:
    """One person's clips and photos, and which of the people in them is meant."""

    def __init__(self, side: str) -> None:
        with gr.Column(min_width=280) as self.column:
            self.files = drop(f"footage-{side}", f"{SIDES[side]}: drop a clip, or photos", many=True)
            self.alert = view()
            with picker(f"who-{side}", single=True) as self.who:
                self.people = view()
        self.name = SIDES[side]
        self.files.input(None, None, self.people, js=f"() => {str(views.looking())!r}")
        on([self.files.input], self.look, [self.files], [self.alert, self.people, self.who])

    def look(self, visitor: Visitor, keys: list[str]) -> Updates:
        if not keys:
            return {self.people: "", self.who: []}
        entry = visitor.new_entry("people")
        try:
            sources = visitor.gather(keys, entry / self.name)
            with reading:
                people = preview.find_people(sources[0] if len(sources) == 1 else entry / self.name)
        except MienError as error:
            return {self.alert: views.alert(visitor.plain(error)), self.people: "", self.who: []}
        finally:
            shutil.rmtree(entry / self.name, ignore_errors=True)
        offered = {}
        for number, person in enumerate(people):
            (portrait := entry / f"{number}.jpg").write_bytes(person.portrait)
            offered[visitor.key(portrait)] = person
        return {self.people: views.people(self.name, offered), self.who: list(offered)[:1]}


class TrainTab:
    def __init__(self, tab: gr.Tab, tabs: gr.Tabs, edit: EditTab) -> None:
        kind = gr.Radio(KINDS, value="swap", label="What to learn", container=False)
        with gr.Row():
            first, second = Footage("a"), Footage("b")
        with gr.Row(equal_height=True):
            minutes = gr.Slider(
                FEWEST_MINUTES, MOST_MINUTES, RECIPES["swap"].minutes, step=0.5, label="Minutes", buttons=[]
            )
            size = gr.Radio(SIZES, value=SWAP_SIZES[0], label="Model")
        consent = gr.Checkbox(label=CONSENT, container=False)
        start, alert = gr.Button("Start training", variant="primary"), view()
        with picker("runs", single=True) as self.run:
            self.runs = view()
        with gr.Row():
            self.stop, self.resume = gr.Button("Stop", visible=False), gr.Button("Continue", visible=False)
            self.use = gr.Button("Use in Edit", variant="primary", visible=False)
            self.delete = gr.Button("Delete this run", visible=False)
        run_alert, self.state, self.timer = view(), view(elem_id="run"), gr.Timer(POLL_SECONDS, active=False)
        shown = [self.runs, self.run, self.state, self.timer, self.stop, self.resume, self.use, self.delete]
        footage = [first.files, first.who, second.files, second.who]
        on(
            [kind.input],
            lambda _, kind: {first.column: gr.update(visible=kind == "swap")},
            [kind],
            [alert, first.column],
        )
        on([start.click], self.begin, [kind, minutes, size, consent, *footage], [alert, *shown], once=True)
        on([tab.select, self.run.input, self.timer.tick], self.shown, [self.run], [run_alert, *shown])
        on([self.stop.click], self.halt, [self.run], [alert, *shown])
        on([self.resume.click], self.go_on, [self.run, minutes], [alert, *shown])
        on([self.delete.click], self.discard, [self.run], [alert, *shown], js=ASK_BEFORE_DELETING)
        on([self.use.click], partial(self.hand_over, tabs, edit), [self.run], [alert, tabs, edit.looks, edit.faces])

    def begin(self, visitor: Visitor, kind: str, minutes: float, size: int, agreed: bool, *footage: Any) -> Updates:
        sides = {"a": footage[:2], "b": footage[2:]} if kind == "swap" else {"b": footage[2:]}
        for side, (files, who) in sides.items():
            if not files or not who:
                raise UsageError(f"add a clip or photos that show {SIDES[side]} first")
        if not agreed:
            raise UsageError("mien learns only the faces of people who have agreed; tick the box if they have")
        entry = visitor.new_entry(RUNS)
        try:
            keep_options(entry, size)
            for side, (files, who) in sides.items():
                visitor.gather(files, entry / SIDES[side])
                with blame(SIDES[side], "cannot be stored"):
                    portrait_file(entry, side).hardlink_to(visitor.use(who[0]))
            return self.go_on(visitor, [visitor.key(entry)], minutes)
        except MienError:
            visitor.storage.delete([entry])
            raise

    def go_on(self, visitor: Visitor, run: list[str], minutes: float) -> Updates:
        for entry in map(visitor.use, run):
            visitor.submit(entry, "training", command(entry, minutes))
        return {self.run: run, **self.shown(visitor, run)}

    def halt(self, visitor: Visitor, run: list[str]) -> Updates:
        for entry in map(visitor.use, run):
            visitor.jobs.stop(entry)
        return self.shown(visitor, run)

    def discard(self, visitor: Visitor, run: list[str]) -> Updates:
        visitor.storage.delete([entry for entry in visitor.entries(RUNS) if visitor.key(entry) in run])
        return self.shown(visitor, []) if run else {}

    @staticmethod
    def hand_over(tabs: gr.Tabs, edit: EditTab, visitor: Visitor, run: list[str]) -> Updates:
        models = [key for key in list_models(visitor) if key.startswith(f"{run[0]}/")]
        # With no face clicked, each direction of a swap finds its own person.
        return {tabs: gr.Tabs(selected="edit"), edit.looks: models, edit.faces: []}

    def shown(self, visitor: Visitor, run: list[str]) -> Updates:
        """The chosen run, or else the newest."""
        titles = {visitor.key(entry): make_title(entry) for entry in visitor.entries(RUNS)}
        key = next((key for key in (*run, *titles) if key in titles), None)
        markup, active, models = "", False, {}
        if key:
            entry = visitor.use(key)
            status = visitor.jobs.status(entry)
            active, training = status.active, preview.read_training(entry / "out")
            models = {visitor.key(model): MODEL_TITLES.get(model.name, model.name) for model in training.models}
            markup = show_status(visitor, status) + views.training(training, models)
        return {
            **({self.run: [key]} if key and run != [key] else {}),
            self.runs: views.runs(titles),
            self.state: markup,
            self.timer: gr.update(active=active),
            self.stop: gr.update(visible=active),
            self.resume: gr.update(visible=bool(key) and not active),
            self.delete: gr.update(visible=bool(key) and not active),
            self.use: gr.update(visible=bool(models)),
        }
