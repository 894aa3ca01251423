"""Keeping every core busy without holding much in memory."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ahead: int,
    on_abort: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Like `map`, but on threads that run at most `ahead` items beyond the reader. Their errors are raised here."""
    pool = ThreadPoolExecutor(threads)
    try:
        futures = (pool.submit(work, item) for item in items)
        waiting = deque(itertools.islice(futures, ahead))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(itertools.islice(futures, 1))
            yield result
    except BaseException:
        on_abort()  # so that work which is only waiting need not be waited for
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch(items: Generator[Item, None, None], ahead: int) -> Generator[Item, None, None]:
    """The same items, made on another thread."""
    steps = map_in_order(lambda _: list(itertools.islice(items, 1)), itertools.count(), 1, ahead)
    with closing(items), closing(steps):
        yield from itertools.chain.from_iterable(itertools.takewhile(bool, steps))
