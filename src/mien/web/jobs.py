"""Heavy work, queued, as `mien` commands in child processes, so that it can be stopped and cannot freeze the page."""

import os
import re
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mien.errors import MienError

MOST_JOBS_EACH = 4
LOG_NAME = "messages.log"
PROGRESS_LINE = re.compile(r"(?P<label>.*): (?P<percent>\d+)%, (?P<left>\d+) s left")


@dataclass(frozen=True)
class Status:
    stage: str = "idle"  # or waiting, running, stopping, stopped, done, failed
    ahead: int = 0
    label: str = ""
    percent: int | None = None
    seconds_left: int | None = None
    messages: list[str] = field(default_factory=list)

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
            (folder / LOG_NAME).write_bytes(b"")
            self.by_folder[folder] = job = Job(owner, folder, lane, list(map(str, words)))
            self.lanes[lane].submit(self.run, job)

    def run(self, job: Job) -> None:
        code = None
        try:
            with self.lock:
                if job.stage != "waiting":
                    return
                with (job.folder / LOG_NAME).open("ab") as log:
                    job.stage, job.process = "running", self.start(job.words, log.fileno())
            code = job.process.wait()
        finally:
            with self.lock:
                asked = job.stage in ("stopping", "stopped")
                job.stage = "done" if code == 0 else "stopped" if asked else "failed"
            with suppress(FileNotFoundError):
                os.utime(job.folder)  # its time to live starts now

    @staticmethod
    def start(words: list[str], log: int) -> subprocess.Popen[bytes]:
        environment = {**os.environ, "MIEN_PROGRESS_SECONDS": "0.5", "PYTHONIOENCODING": "utf-8"}
        # In a session of its own, or Ctrl-C would reach it twice, and the second could cut its saving short.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "mien", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=environment,
            start_new_session=True,
        )

    def stop(self, folder: Path, *, wait: bool = False) -> None:
        with self.lock:
            if (job := self.by_folder.get(folder)) is None:
                return
            if job.stage == "waiting":
                job.stage = "stopped"
            elif job.stage == "running" and job.process:
                job.stage = "stopping"
                job.process.terminate()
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
        log = ""
        with suppress(FileNotFoundError):
            log = (folder / LOG_NAME).read_text("utf-8", "replace")
        # Any other line is a library's warning or a traceback, and no business of a visitor's.
        lines = [line.removeprefix("mien: ") for line in log.split("\n")[:-1] if line.startswith("mien: ")]
        messages = [line for line in lines if not PROGRESS_LINE.fullmatch(line) and not line.startswith("stopped")]
        if stage == "failed" and not messages:
            messages = ["mien ended unexpectedly; the computer may have run out of memory"]
        if latest := next(filter(None, map(PROGRESS_LINE.fullmatch, reversed(lines))), None):
            return Status(stage, 0, latest["label"], int(latest["percent"]), int(latest["left"]), messages)
        return Status(stage, messages=messages)
