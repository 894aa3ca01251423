"""The loop over a command's inputs, which goes on past any that fail and reports how each ends."""

import itertools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mien.core.events import Event, Failed, Progressed, Written
from mien.core.failures import attempt
from mien.core.settings import Progress, no_progress
from mien.core.threads import map_in_order
from mien.errors import BatchError, FileError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Sharing(NamedTuple):
    """Which inputs are worked on side by side, and how."""

    label: str  # for their progress
    threads: int
    is_small: Callable[[Any], bool] = lambda source: True
    abort: Callable[[], None] = lambda: None  # lets go of work that is only being waited for


class Batch:
    """It tells the `progress` and `on_event` of a verb's options."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        self.failures: list[FileError] = []
        self.interruption: Exception | None = None

    def call_back(self, callback: Callable[..., object] | None, *arguments: object) -> None:
        """What the caller's own function raises is no file's failure, and ends the batch."""
        try:
            if callback:
                callback(*arguments)
        except Exception as error:
            self.interruption = error
            raise

    def emit(self, event: Event) -> None:
        self.call_back(self.options.get("on_event"), event)

    def progress(self, label: str, done: float, total: float | None) -> None:
        self.call_back(self.options.get("progress"), label, done, total)
        self.emit(Progressed(label, done, total))

    def settle(self, outcome: Result | FileError) -> Result | None:
        if self.interruption:
            raise self.interruption
        if isinstance(outcome, FileError):
            self.failures.append(outcome)
            self.emit(Failed(str(outcome), outcome.path))
            return None
        return outcome

    def attempt(self, work: Callable[[], Result], source: object) -> Result | None:
        """None, if `source` fails."""
        return self.settle(attempt(work, source))

    def run(
        self,
        work: Callable[[Item, Progress], Iterable[Result]],
        items: Sequence[Item],
        sharing: Sharing,
        source_of: Callable[[Item], Any] = lambda item: item,
    ) -> Generator[Result, None, None]:
        """All that each item's work gives, in order. Small items are worked on ahead, and the rest as they are read."""
        smalls = [sharing.is_small(source_of(item)) for item in items]
        shared = list(itertools.compress(items, smalls)) if len(items) > 1 else []
        threads, done, count = sharing.threads, 0, sum(smalls)

        def begin(item: Item, progress: Progress) -> Generator[Result, None, None]:
            yield from work(item, progress)

        def step(item: Item, progress: Progress) -> Generator[Result | FileError, None, None]:
            with closing(begin(item, progress)) as results:
                while (outcome := attempt(partial(next, results, None), source_of(item))) is not None:
                    yield outcome

        ahead = map_in_order(lambda item: list(step(item, no_progress)), shared, threads, 2 * threads, sharing.abort)
        with closing(ahead):
            for item, small in zip(items, smalls, strict=True):
                for outcome in next(ahead) if small and shared else step(item, self.progress):
                    if (result := self.settle(outcome)) is not None:
                        yield result
                if small:
                    done += 1
                    self.progress(sharing.label, done, count)

    def announce(self, path: Path) -> None:
        self.emit(Written(str(path)))

    def raise_failures(self, finished: list[Any], inputs: int | None = None) -> None:
        if len(self.failures) == 1 and not finished:
            raise self.failures[0]
        if self.failures:
            raise BatchError(self.failures, finished, inputs)
