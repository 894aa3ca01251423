"""Heavy work, queued, as `mien` commands in child processes, so that it can be stopped and cannot freeze the page."""

import os
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mien.core.events import EVENTS_VARIABLE, Failed, Message, Progressed, Written, parse_event
from mien.core.system import start_child, stop_child
from mien.errors import MienError

MOST_JOBS_EACH = 4
EVENTS_NAME = "events.jsonl"


@dataclass
class Status:
    stage: str = "idle"  # or waiting, running, stopping, stopped, done, failed
    ahead: int = 0
    progress: Progressed | None = None
    messages: list[str] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)

    @property
    def active(self) -> bool:
        return self.stage in ("waiting", "running", "stopping")


@dataclass(eq=False)
class Job:
    owner: Path
    folder: Path
    lane: str
    words: list[str]
    stage: str = "waiting"
    process: subprocess.Popen[bytes] | None = None

    @property
    def active(self) -> bool:
        return Status(self.stage).active


class Jobs:
    """Each lane runs one job at a time, so that a photo need not wait for a video, nor a video for training."""

    def __init__(self) -> None:
        self.lanes: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
        self.by_folder: dict[Path, Job] = {}  # oldest first
        self.lock = threading.RLock()

    def active(self) -> list[Job]:
        with self.lock:
            return [job for job in self.by_folder.values() if job.active]

    def submit(self, owner: Path, folder: Path, lane: str, words: Sequence[object]) -> None:
        with self.lock:
            own = [job.folder for job in self.active() if job.owner == owner]
            if folder in own:
                return
            if len(own) >= MOST_JOBS_EACH:
                raise MienError(f"you have {MOST_JOBS_EACH} jobs under way; wait for one, or cancel it")
            self.by_folder.pop(folder, None)
            (folder / EVENTS_NAME).write_bytes(b"")
            self.by_folder[folder] = job = Job(owner, folder, lane, list(map(str, words)))
            self.lanes[lane].submit(self.run, job)

    def run(self, job: Job) -> None:
        code = None
        try:
            with self.lock:
                if job.stage != "waiting":
                    return
                job.stage, job.process = (
                    "running",
                    start_child(
                        [sys.executable, "-P", "-m", "mien", *job.words],
                        {EVENTS_VARIABLE: str(job.folder / EVENTS_NAME)},
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                    ),
                )
            code = job.process.wait()
            stop_child(job.process)  # which closes its pipe
        finally:
            with self.lock:
                asked = job.stage in ("stopping", "stopped")
                job.stage = "done" if code == 0 else "stopped" if asked else "failed"
            with suppress(FileNotFoundError):
                os.utime(job.folder)  # its time to live starts now

    def stop(self, folder: Path, *, wait: bool = False) -> None:
        with self.lock:
            if (job := self.by_folder.get(folder)) is None:
                return
            if job.stage == "waiting":
                job.stage = "stopped"
            elif job.stage == "running" and job.process:
                job.stage = "stopping"
                stop_child(job.process)
        if wait and job.process:
            job.process.wait()

    def remove(self, folder: Path) -> None:
        self.stop(folder, wait=True)
        with self.lock:
            self.by_folder.pop(folder, None)

    def close(self) -> None:
        for job in reversed(self.active()):
            self.stop(job.folder)
        for lane in self.lanes.values():
            lane.shutdown()

    def status(self, folder: Path) -> Status:
        with self.lock:
            if (job := self.by_folder.get(folder)) is None:
                return Status()
            if (stage := job.stage) == "waiting":
                return Status(stage, [each for each in self.active() if each.lane == job.lane].index(job))
        lines = []
        with suppress(FileNotFoundError):
            lines = (folder / EVENTS_NAME).read_text("ascii").split("\n")[:-1]  # the last may be unfinished
        status = Status(stage)
        for event in map(parse_event, lines):
            match event:
                case Progressed():
                    status.progress = event
                case Message(text) | Failed(text):
                    status.messages.append(text)
                case Written(path):
                    status.written.append(Path(path))
        if stage == "failed" and not status.messages:
            status.messages.append("mien ended unexpectedly; the computer may have run out of memory")
        return status
