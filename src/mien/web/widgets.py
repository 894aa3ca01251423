"""The parts that the tabs are built from."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from mien.errors import MienError
from mien.web.jobs import Status
from mien.web.markup import ASSETS, views
from mien.web.storage import MOST_UPLOAD_BYTES, Visitor
from mien.web.transfers import TOO_LARGE

log = logging.getLogger(__name__)

Updates = dict[Any, Any]  # by component
Work = tuple[str, Sequence[object]]  # a lane, and the words of a `mien` command

POLL_SECONDS = 0.6
# A decoded photo can take a gigabyte, so only a few are read at once.
reading = threading.Semaphore(3)


def script(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def view(markup: str = "", js: str | None = None, **options: Any) -> gr.HTML:
    return gr.HTML(markup, js_on_load=js, apply_default_css=False, elem_classes="view", **options)


def kept(value: object = "") -> gr.HTML:
    """A value that the browser holds and does not show."""
    return gr.HTML(value, html_template="", js_on_load=None, elem_classes="kept")


def drop(name: str, label: str, *, many: bool = False, selfie: bool = False) -> gr.HTML:
    """Uploads. Its value is a list of their keys."""
    return gr.HTML(
        [],
        html_template=views.drop(label, many, selfie),
        js_on_load=script("drop.js"),
        apply_default_css=False,
        elem_id=name,
        most_bytes=MOST_UPLOAD_BYTES,
        too_large=TOO_LARGE,
    )


def picker(name: str, keys: Sequence[str] = (), *, single: bool = False) -> gr.HTML:
    """Its value lists the keys of the buttons inside it that are pressed, in the order of pressing."""
    return gr.HTML(
        list(keys),
        html_template="@children",
        js_on_load=script("picker.js"),
        apply_default_css=False,
        elem_id=name,
        single=single,
    )


def on(
    triggers: Sequence[Any],
    handler: Callable[..., Updates],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    js: str | None = None,
    once: bool = False,
) -> None:
    """Call `handler` with the visitor and `inputs`. The first of `outputs` is where an error is shown.

    Triggers that come while it runs lead to one more call, with the newest values, unless it is to run `once`.
    """

    def respond(request: gr.Request, *values: Any) -> Updates:
        visitor: Visitor = request.state.visitor
        try:
            return {outputs[0]: "", **handler(visitor, *values)}
        except MienError as error:
            return {outputs[0]: views.alert(visitor.plain(error))}
        except Exception as error:  # Gradio would leave the visitor waiting, with nothing said
            log.error("a request failed: %r", error)
            return {outputs[0]: views.alert("something went wrong; reload the page and try again")}

    gr.on(
        list(triggers),
        respond,
        list(inputs),
        list(outputs),
        js=js,
        queue=False,
        show_progress="hidden",
        trigger_mode="once" if once else "always_last",
        api_visibility="private",
    )


def show_status(visitor: Visitor, status: Status) -> str:
    label = visitor.plain(status.progress.label) if status.progress else ""
    return views.status(status, label, [visitor.plain(each) for each in status.messages])


class JobPanel:
    """A button that queues a job, and then its progress, a way to cancel it, and its result."""

    def __init__(self, shelf: str, action: str) -> None:
        self.shelf = shelf
        with gr.Row():
            self.start = gr.Button(action, variant="primary")
            self.cancel = gr.Button("Cancel", visible=False)
        self.alert, self.state = view(), view(elem_id=f"{shelf}-job")
        self.job, self.timer = kept(), gr.Timer(POLL_SECONDS, active=False)

    def wire(self, opening: Any, plan: Callable[..., Work], inputs: Sequence[Any]) -> None:
        """`plan` takes the visitor, an entry to work in and `inputs`. Its command writes one file into `out`."""

        def begin(visitor: Visitor, *values: Any) -> Updates:
            entry = visitor.new_entry(self.shelf)
            try:
                visitor.submit(entry, *plan(visitor, entry, *values))
            except MienError:
                visitor.storage.delete([entry])
                raise
            return self.shown(visitor, visitor.key(entry))

        def stop(visitor: Visitor, key: str) -> Updates:
            visitor.jobs.stop(visitor.use(key))
            return {}

        def latest(visitor: Visitor) -> Updates:
            entries = visitor.entries(self.shelf)
            return self.shown(visitor, visitor.key(entries[0])) if entries else {}

        outputs = [self.alert, self.state, self.job, self.timer, self.start, self.cancel]
        on([self.start.click], begin, inputs, outputs, once=True)
        on([self.timer.tick], self.shown, [self.job], outputs)
        on([self.cancel.click], stop, [self.job], [self.alert])
        on([opening], latest, [], outputs)

    def shown(self, visitor: Visitor, key: str) -> Updates:
        markup, active = "", False
        if entry := visitor.find(key):
            status = visitor.jobs.status(entry)
            results = status.written if status.stage == "done" else []
            markup = show_status(visitor, status) + views.results([visitor.key(path) for path in results])
            active = status.active
        return {
            self.job: key,
            self.state: markup,
            self.timer: gr.update(active=active),
            self.start: gr.update(interactive=not active),
            self.cancel: gr.update(visible=active),
        }
