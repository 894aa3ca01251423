"""Failures that a user can act on. Each message is one line and names the file at fault."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class MienError(Exception):
    """An input, a model or an output could not be used."""


class UsageError(MienError):
    """The arguments make no sense together, whatever the files hold."""


class FileError(MienError):
    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = os.fspath(path), " ".join(cause.split())

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class OutputExistsError(FileError):
    def __init__(self, path: str | os.PathLike[str], cause: str = "already exists; --overwrite replaces it") -> None:
        super().__init__(path, cause)


class NoFaceError(FileError):
    """The file was read, but holds no face to work on."""


class BatchError(MienError):
    """Some inputs failed. The others were finished, and their outputs are in `written`."""

    def __init__(self, failures: list[FileError], written: list[Path], inputs: int | None = None) -> None:
        super().__init__(failures, written)
        self.failures, self.written, self.inputs = failures, written, inputs or len(failures) + len(written)

    def __str__(self) -> str:
        return f"{len(self.failures)} of {self.inputs} files failed"


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MienError(f'this needs {error.name}; from mien\'s folder, run: pip install ".[{extra}]"') from error


@contextmanager
def blame(path: str | os.PathLike[str], doing: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn the system's errors, and a library's errors of `kinds`, into one line about `path`."""
    caught: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except MienError:
        raise
    except caught as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise FileError(path, f"{doing} ({cause})") from error
