"""All the use of Ray."""

import itertools
import logging
import os
import pickle
import signal
import socket
import textwrap
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
import ray
from ray._private import ray_constants

from mien.cluster.tasks import Kit, Unsigned, parts_of, run, versions
from mien.errors import FileError, MienError, UsageError, blame
from mien.jobs.pipeline import Pipeline

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRIES, SECONDS_TO_ANSWER, TASKS_PER_GPU = 3, 5, 4
# Ray reads these from the environment on import, which may have happened already. Left alone, it would look up its
# route to a public DNS server, swap a loopback address for the one found, and try a dead head for ten minutes.
JOINING: dict[str, Any] = {"ENABLE_RAY_CLUSTER": False, "NUM_REDIS_GET_RETRIES": 1}
ONE_CORE = {"MIEN_CORES": "1", "OPENCV_FOR_THREADS_NUM": "1", "OPENCV_LOG_LEVEL": "SILENT"}


def check_answers(address: str) -> None:
    """Ray is slow to give up, and takes some other words as orders to start a cluster."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.netloc != address:
        raise UsageError("cluster must be the HOST:PORT of a Ray cluster's head, or auto")
    with blame(address, "has no Ray cluster", UnicodeError):
        socket.create_connection((host, port), SECONDS_TO_ANSWER).close()


def pass_on(news: dict[str, Any], ignore_prefix: bool) -> None:
    """Ray has no setting that keeps its news of lost workers off stdout, where results go."""
    for line in news["lines"]:
        log.warning("Ray: %s", textwrap.shorten(line, 200))


@contextmanager
def connected(address: str) -> Iterator[None]:
    if address != "auto":
        check_answers(address)
    if ray.is_initialized():
        if address not in ("auto", ray.get_runtime_context().gcs_address):
            raise UsageError("this program has already joined a Ray cluster; name that one, or auto")
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with blame(address, "cannot be joined as a Ray cluster", Exception), patch.multiple(ray_constants, **JOINING):
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray puts its own in place
        with patch("ray._private.worker.print_to_stdstream", pass_on):
            yield
    finally:
        ray.shutdown()


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Each item, once `count` more have been drawn. Drawing one is what starts its work."""
    items = iter(items)
    waiting = deque(itertools.islice(items, count))
    while waiting:
        waiting.extend(itertools.islice(items, 1))
        yield waiting.popleft()


class Workers:
    """A connected cluster that has been given a pipeline's models and options."""

    def __init__(self, pipeline: Pipeline) -> None:
        needs = {"CPU": 1.0} | ({"GPU": 1 / TASKS_PER_GPU} if pipeline.analyser.device == "cuda" else {})
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.count = sum(int(min(offer.get(kind, 0) / needs[kind] for kind in needs)) for offer in offers)
        if not self.count:
            raise MienError(f"the cluster has no machine that offers a {' and a '.join(needs)}")
        self.run = ray.remote(
            num_cpus=1, num_gpus=needs.get("GPU", 0), max_retries=RETRIES, runtime_env={"env_vars": ONE_CORE}
        )(run)
        kept_here: dict[str, Any] = dict.fromkeys(("signer", "face_file", "watcher"))
        bare = Unsigned(**parts_of(pipeline) | kept_here)
        self.kit = ray.put(Kit(uuid.uuid4().hex, versions(), np.frombuffer(pickle.dumps(bare), np.uint8)))
        self.stopping = threading.Event()

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Like `map`, on enough threads to keep every worker fed."""
        with ThreadPoolExecutor(2 * self.count) as pool:
            try:
                for future in ahead((pool.submit(work, item) for item in items), 4 * self.count):
                    yield future.result()
            except BaseException:
                self.stopping.set()
                pool.shutdown(cancel_futures=True)
                raise


class Tasks:
    """Those of one file. Any that are unfinished when it fails are cancelled."""

    def __init__(self, workers: Workers, blamed: Path) -> None:
        self.workers, self.blamed = workers, blamed
        self.running: set[ray.ObjectRef] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for task in self.running:
            ray.cancel(task)

    @staticmethod
    def share(value: object) -> ray.ObjectRef:
        """For an argument of several tasks."""
        return ray.put(value)

    def start(self, task: Callable[..., Any], excerpt: object, *arguments: Any) -> ray.ObjectRef:
        started = self.workers.run.remote(self.workers.kit, task, excerpt, *arguments)
        self.running.add(started)
        return started

    def outcome(self, task: ray.ObjectRef) -> tuple[Any, list[str]]:
        """The result, and the worker's messages."""
        while not ray.wait([task], timeout=0.2)[0]:
            if self.workers.stopping.is_set():
                raise CancelledError
        self.running.remove(task)
        try:
            result, messages = ray.get(task)
        except ray.exceptions.RayError as error:
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
            raise FileError(self.blamed, f"failed on the cluster ({type(cause).__name__}: {cause})") from None
        if isinstance(result, MienError):
            raise result
        return result, messages

    def result(self, task: ray.ObjectRef, about: Path | None = None) -> Any:
        """Messages are passed on, or only those `about` one file."""
        result, messages = self.outcome(task)
        for message in messages:
            if message.startswith(str(about or "")):
                log.warning("%s", message)
        return result
