"""Printing events: results on stdout, and progress and messages on stderr. Exit statuses."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from mien.core.events import (
    EVENTS_VARIABLE,
    Event,
    Failed,
    Listener,
    Message,
    Progressed,
    Written,
    format_event,
    forward_messages,
)
from mien.core.settings import Progress
from mien.errors import BatchError, MienError, UsageError

SECONDS_BETWEEN_LINES, SECONDS_BETWEEN_EVENTS = 10, 0.5
INTERRUPTED = 130


def plain(text: object) -> str:
    """Names and cards come from other people, and must not steer the terminal."""
    return "".join(
        each if each.isprintable() or (each.isspace() and each > "\x9f") else ascii(each)[1:-1] for each in str(text)
    )


def say(message: object) -> None:
    print(f"mien: {plain(message)}", file=sys.stderr)


def print_fields(fields: dict[str, Any], indent: str = "") -> None:
    for name, value in fields.items():
        label = f"{indent}{plain(name).replace('_', ' ')}:"
        if isinstance(value, dict):
            if value:
                print(label)
                print_fields(value, indent + "  ")
        elif isinstance(value, list):
            for item in value:
                print(label, plain(item))
        elif isinstance(value, bool):
            print(label, "yes" if value else "no")
        else:
            print(label, "none" if value is None else plain(value))


def print_paths(write: Callable[[], Iterable[Path]]) -> None:
    for path in write():
        print(plain(path))


def pace_progress(listener: Listener, seconds: float) -> Listener:
    """Pass on progress only so often, and with the time that is left. Other events all pass."""
    first: dict[str, tuple[float, float]] = {}
    last = time.monotonic()

    def listen(event: Event) -> None:
        nonlocal last
        if not isinstance(event, Progressed):
            listener(event)
            return
        now = time.monotonic()
        began, done_then = first.setdefault(event.label, (now, event.done))
        if now - last > seconds and event.total and event.done > done_then:
            left, last = max(event.total - event.done, 0) * (now - began) / (event.done - done_then), now
            listener(replace(event, seconds_left=left))

    return listen


def print_event(event: Event) -> None:
    match event:
        case Written(path):
            print(plain(path))
        case Message(text) | Failed(text):
            say(text)
        case Progressed(label, seconds_left=left):
            say(f"{label}: {event.share:.0%}, {left:.0f} s left")


@contextmanager
def show_bar() -> Iterator[Listener]:
    """As `print_event`, but with a bar for progress."""
    from rich import progress as rich
    from rich.console import Console

    title, console = rich.TextColumn("{task.description}", markup=False), Console(stderr=True)
    columns = title, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeRemainingColumn()
    tasks: dict[str, rich.TaskID] = {}
    bar = rich.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty(), refresh_per_second=4
    )

    def listen(event: Event) -> None:
        if not isinstance(event, Progressed):
            print_event(event)
            return
        if event.label not in tasks:
            for finished in list(tasks):
                bar.remove_task(tasks.pop(finished))
            tasks[event.label] = bar.add_task(plain(event.label), total=event.total, completed=int(event.done))
        bar.update(tasks[event.label], completed=event.done)

    with bar:
        yield listen


@contextmanager
def report_events() -> Iterator[Listener]:
    """Show a command's events, the logger's messages and the error that ends it, and set the exit status."""
    logging.getLogger("mien").setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())  # libraries repeat, in their own words, what mien reports
    listeners: list[Listener] = []
    failures: set[Event] = set()

    def emit(event: Event) -> None:
        if isinstance(event, Failed):
            failures.add(event)
        for listener in listeners:
            listener(event)

    with ExitStack() as stack:
        in_lines = pace_progress(print_event, SECONDS_BETWEEN_LINES)
        listeners.append(stack.enter_context(show_bar()) if sys.stderr.isatty() else in_lines)
        if path := os.environ.get(EVENTS_VARIABLE):
            file = stack.enter_context(Path(path).open("a", buffering=1, encoding="ascii"))
            listeners.append(
                pace_progress(lambda event: file.write(format_event(event) + "\n"), SECONDS_BETWEEN_EVENTS)
            )
        stack.enter_context(forward_messages(emit))
        try:
            yield emit
        except MienError as error:
            for failure in (*error.failures, error) if isinstance(error, BatchError) else (error,):
                if (event := Failed(str(failure), getattr(failure, "path", None))) not in failures:
                    emit(event)
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
        except KeyboardInterrupt as stop:
            say(f"stopped: {stop}" if str(stop) else "stopped")
            raise typer.Exit(INTERRUPTED) from None


@contextmanager
def reporting() -> Iterator[Progress]:
    """As `report_events`, for a verb that takes only `progress`."""
    with report_events() as emit:
        yield lambda label, done, total: emit(Progressed(label, done, total))
