"""Progress and messages on stderr, and exit statuses."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from mien.core.settings import Progress
from mien.errors import BatchError, MienError, UsageError

SECONDS_BETWEEN_LINES = 10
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
        else:
            print(
                label,
                {None: "none", True: "yes", False: "no"}[value]
                if value is None or isinstance(value, bool)
                else plain(value),
            )


def print_paths(write: Callable[[], Iterable[Path]]) -> None:
    written: Iterable[Path] = []
    try:
        written = write()
    except BatchError as error:
        written = error.written
        raise
    finally:
        for path in written:
            print(plain(path))


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
    )
    tasks: dict[str, rich.TaskID] = {}
    with rich.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
    ) as bar:

        def report(label: str, done: float, total: float | None) -> None:
            if label not in tasks:
                for finished in list(tasks):
                    bar.remove_task(tasks.pop(finished))
                tasks[label] = bar.add_task(plain(label), total=total, completed=int(done))
            bar.update(tasks[label], completed=done)

        yield report


@contextmanager
def progress_lines() -> Iterator[Progress]:
    """For a log file: a line now and then."""
    first: dict[str, tuple[float, float]] = {}
    last, interval = time.monotonic(), float(os.environ.get("MIEN_PROGRESS_SECONDS", SECONDS_BETWEEN_LINES))

    def report(label: str, done: float, total: float | None) -> None:
        nonlocal last
        now = time.monotonic()
        began, done_then = first.setdefault(label, (now, done))
        if now - last > interval and total and done > done_then:
            left = max(total - done, 0) * (now - began) / (done - done_then)
            say(f"{label}: {min(done / total, 1):.0%}, {left:.0f} s left")
            last = now

    yield report


@contextmanager
def reporting() -> Iterator[Progress]:
    logger, handler = logging.getLogger("mien"), Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logging.getLogger().addHandler(logging.NullHandler())  # libraries repeat, in their own words, what mien reports
    try:
        with progress_bar() if sys.stderr.isatty() else progress_lines() as progress:
            yield progress
    except MienError as error:
        for failure in error.failures if isinstance(error, BatchError) else []:
            say(failure)
        say(error)
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    except KeyboardInterrupt as stop:
        say(f"stopped: {stop}" if str(stop) else "stopped")
        raise typer.Exit(INTERRUPTED) from None
    finally:
        logger.removeHandler(handler)
