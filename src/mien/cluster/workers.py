"""Joining a Ray cluster, and running tasks on it."""

import logging
import os
import pickle
import signal
import socket
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import numpy as np

from mien.cluster.ray_private import patch_ray, ray
from mien.cluster.tasks import PackedPipeline, describe_versions, run
from mien.core.threads import map_in_order
from mien.errors import FileError, MienError, UsageError, blame
from mien.jobs.pipeline import Pipeline

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRIES, SECONDS_TO_ANSWER, TASKS_PER_GPU = 3, 5, 4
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


@contextmanager
def connect(address: str) -> Iterator[None]:
    if address != "auto":
        check_answers(address)
    if ray.is_initialized():
        if address not in ("auto", ray.get_runtime_context().gcs_address):
            raise UsageError("this program has already joined a Ray cluster; name that one, or auto")
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    on_terminate = signal.getsignal(signal.SIGTERM)
    with patch_ray():
        try:
            with blame(address, "cannot be joined as a Ray cluster", Exception):
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray puts its own in place
            yield
        finally:
            ray.shutdown()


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
        content = np.frombuffer(pickle.dumps(pipeline), np.uint8)
        self.packed = ray.put(PackedPipeline(uuid.uuid4().hex, describe_versions(), content))
        self.stopping = threading.Event()


class Tasks:
    """Those of one file. Any that are unfinished when it fails are cancelled."""

    def __init__(self, workers: Workers, blamed: Path) -> None:
        self.workers, self.blamed, self.stopping, self.maps = workers, blamed, threading.Event(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.maps.close()

    @staticmethod
    def share(value: object) -> object:
        """For an argument of several tasks."""
        return ray.put(value)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Far enough ahead to keep every worker fed."""
        ahead = 2 * self.workers.count
        return self.maps.enter_context(closing(map_in_order(work, items, ahead, ahead, self.stopping.set)))

    def run(self, task: Callable[..., Any], excerpt: object, *arguments: Any, about: object = None) -> Any:
        """The task's result. Those of its messages that begin with `about` are passed on."""
        started = self.workers.run.remote(self.workers.packed, task, excerpt, *arguments)
        try:
            while not ray.wait([started], timeout=0.2)[0]:
                if self.stopping.is_set() or self.workers.stopping.is_set():
                    raise CancelledError
        except BaseException:
            ray.cancel(started)
            raise
        try:
            result, messages = ray.get(started)
        except ray.exceptions.RayError as error:
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
            raise FileError(self.blamed, f"failed on the cluster ({type(cause).__name__}: {cause})") from None
        if isinstance(result, MienError):
            raise result
        for message in messages:
            if about is not None and message.startswith(str(about)):
                log.warning("%s", message)
        return result
