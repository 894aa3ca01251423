"""Each visitor's files, under ROOT/VISITOR/SHELF/ENTRY, and their deletion."""

import hashlib
import itertools
import os
import re
import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from mien.errors import FileError, MienError, UsageError, blame
from mien.web import preview
from mien.web.jobs import Jobs

MOST_UPLOAD_BYTES, MOST_VISITOR_BYTES = 2 * 10**9, 20 * 10**9
FILE_HOURS, RUN_DAYS = 24, 7
RUNS = "runs"
LONGEST_NAME_BYTES = 160


def safe_name(name: str) -> str:
    """The name as it was typed, as far as it can be a file's, and neither hidden nor a path."""
    name = "".join(each if each.isprintable() and each not in "/\\" else "_" for each in name).lstrip(". ")
    stem, suffix = os.path.splitext(name or "file")  # noqa: PTH122
    return stem.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore") + suffix[:12]


def made_at(entry: Path) -> datetime:
    return datetime.fromtimestamp(int(entry.name.partition("_")[0], 16) / 1e9)


@dataclass
class Storage:
    root: Path
    jobs: Jobs = field(default_factory=Jobs)
    passing: set[Path] = field(default_factory=set)  # entries that go when this server does

    def visitor(self, cookie: str) -> "Visitor":
        # Hashed, so that a path in a message or a backup does not let anyone in.
        return Visitor(self, self.root / hashlib.sha256(cookie.encode()).hexdigest()[:32])

    def delete(self, entries: Sequence[Path]) -> None:
        for entry in entries:
            self.jobs.remove(entry)
            shutil.rmtree(entry, ignore_errors=True)
            self.passing.discard(entry)
        if entries:
            preview.forget()

    def sweep(self) -> None:
        for job in self.jobs.active():
            with suppress(FileNotFoundError):
                os.utime(job.folder)
        expired = []
        for entry in self.root.glob("*/*/*"):
            seconds = RUN_DAYS * 86400 if entry.parent.name == RUNS else FILE_HOURS * 3600
            with suppress(FileNotFoundError):
                if entry.stat().st_mtime < time.time() - seconds:
                    expired.append(entry)
        self.delete(expired)

    def close(self) -> None:
        self.jobs.close()
        self.delete(list(self.passing))


@dataclass(frozen=True)
class Visitor:
    """The page knows a file only by its key: its path inside the visitor's own folder."""

    storage: Storage
    folder: Path

    @property
    def jobs(self) -> Jobs:
        return self.storage.jobs

    def new_entry(self, shelf: str) -> Path:
        entry = self.folder / shelf / f"{time.time_ns():x}_{secrets.token_hex(4)}"
        with blame("your files", "cannot be stored"):
            entry.mkdir(parents=True)
        if shelf != RUNS:
            self.storage.passing.add(entry)
        return entry

    def entries(self, shelf: str = "*") -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob(f"{shelf}/*"), reverse=True)

    def key(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def find(self, key: object) -> Path | None:
        parts = key.split("/") if isinstance(key, str) else []
        if len(parts) < 2 or any(not part or part.startswith(".") or {"\\", "\0"} & set(part) for part in parts):
            return None
        path = self.folder.joinpath(*parts)
        return path if path.is_relative_to(self.folder) and os.path.exists(path) else None  # noqa: PTH110

    def use(self, key: object) -> Path:
        """As `find`, but an upload's time to live starts again."""
        if (path := self.find(key)) is None:
            raise FileError(str(key).rpartition("/")[2], "has been deleted; add it again")
        if path.parent in self.storage.passing:
            os.utime(path.parent)
        return path

    def used_bytes(self) -> int:
        sizes = {}
        for path in (Path(folder, name) for folder, _, names in os.walk(self.folder) for name in names):
            with suppress(FileNotFoundError):
                stat = path.stat()
                sizes[stat.st_ino] = stat.st_size
        return sum(sizes.values())

    def gather(self, keys: Sequence[object], folder: Path) -> list[Path]:
        """Link files into `folder`, where they outlive their uploads and take no more room."""
        if not keys:
            raise UsageError("no input was given")
        links = []
        for source in map(self.use, keys):
            numbered = (source.with_stem(f"{source.stem}-{number}").name for number in itertools.count(2))
            name = next(name for name in itertools.chain([source.name], numbered) if not (folder / name).exists())
            with blame(source, "cannot be stored"):
                folder.mkdir(exist_ok=True)
                (folder / name).hardlink_to(source)
            links.append(folder / name)
        return links

    def submit(self, entry: Path, lane: str, words: Sequence[object]) -> None:
        self.jobs.submit(self.folder, entry, lane, words)

    def plain(self, message: MienError | str) -> str:
        """With files called by their names, and not by where this computer keeps them."""
        place = re.escape(str(self.folder)) + r"[/\\]\w+[/\\]\w+([/\\](in|out|models|Person [AB])(?=[/\\]))?[/\\]?"
        return re.sub(place, "", str(message))
