"""What a job reports while it runs, as plain values that can also cross between processes."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import get_args

EVENTS_VARIABLE = "MIEN_EVENTS"  # names a file to which a command adds each event, as a line of JSON


@dataclass(frozen=True)
class Progressed:
    label: str
    done: float
    total: float | None  # None where it is unknown
    seconds_left: float | None = None

    @property
    def share(self) -> float:
        return min(self.done / self.total, 1) if self.total else 0


@dataclass(frozen=True)
class Message:
    text: str


@dataclass(frozen=True)
class Written:
    path: str


@dataclass(frozen=True)
class Failed:
    text: str
    path: str | None = None  # of the file at fault, if one is


Event = Progressed | Message | Written | Failed
Listener = Callable[[Event], object]
KINDS = {kind.__name__.lower(): kind for kind in get_args(Event)}


def format_event(event: Event) -> str:
    """One line of JSON."""
    return json.dumps({"event": type(event).__name__.lower(), **asdict(event)}, default=float)


def parse_event(line: str) -> Event:
    fields = json.loads(line)
    return KINDS[fields.pop("event")](**fields)


@contextmanager
def forward_messages(listener: Callable[[Message], object]) -> Iterator[None]:
    """Pass on what any thread tells the `mien` logger meanwhile."""

    class Forwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            listener(Message(record.getMessage()))

    logger, handler = logging.getLogger("mien"), Forwarder()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
