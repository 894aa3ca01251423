"""All that differs between Linux, macOS and Windows."""

import glob
import os
import signal
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from subprocess import Popen

CHILD_VARIABLE = "MIEN_STOP_WITH_STDIN"
OWNER, GROUP, OTHERS = stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("MIEN_CORES", cores)))


def keep_freed_memory() -> None:
    """By default glibc hands each step's tensors back to the system, and the next step pays to fault them in again."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)


def set_output_encoding() -> None:
    """Print in the encoding of file names. Windows would give a pipe its code page, which cannot spell them all."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding=sys.getfilesystemencoding(), errors="backslashreplace")


def expand_wildcards(words: Sequence[str]) -> list[str]:
    """Windows' shells leave `*`, `?` and `~` to the program. Brackets and percent signs are parts of names there."""
    if sys.platform != "win32":
        return list(words)
    expanded = []
    for word in words:
        if word.startswith(("~/", "~\\")):
            word = str(Path.home()) + word[1:]
        expanded += sorted(glob.glob(word.replace("[", "[[]"))) or [word]  # noqa: PTH207
    return expanded


@contextmanager
def handle_stop_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Call `handler` on Ctrl-C, Ctrl-Break, `kill` or a closed terminal, unless `nohup` has said to ignore that."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def start_child(command: Sequence[str], env: dict[str, str] | None = None, **options: Any) -> "Popen[bytes]":
    """Start a `mien` command that stops, and saves, on `stop_child` or when this process dies. `env` adds to ours."""
    import subprocess

    # Away from our terminal, or Ctrl-C would reach it twice, and the second could cut its saving short.
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW
    else:
        options["start_new_session"] = True
    environment = {**os.environ, **(env or {}), CHILD_VARIABLE: "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, **options)


def stop_child(child: "Popen[bytes]") -> None:
    """The request is the end of its input, because on Windows `terminate` kills at once."""
    assert child.stdin
    child.stdin.close()


def watch_parent() -> None:
    """In a process made by `start_child`, turn the end of the input into SIGTERM."""
    if not os.environ.pop(CHILD_VARIABLE, None):
        return
    # On Windows, loading a library hangs while another thread reads standard input, so the pipe is moved off it.
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        os.read(pipe, 1)
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGTERM)
        else:
            os.kill(os.getpid(), signal.SIGTERM)  # which also wakes a main thread that is waiting

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def open_scratch_file() -> Iterator[Path]:
    """A private, empty file that can be opened again. On Linux it has no name, so a killed process leaves nothing."""
    if sys.platform == "linux":
        with tempfile.TemporaryFile() as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory(prefix="mien-") as folder:
            (path := Path(folder, "scratch")).touch()
            yield path


def try_lock(file: BinaryIO) -> bool:
    """Lock a file, just opened, until it is closed. False if it is locked already; True where there are no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)  # the lock is on the byte at the position
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)
    return True


def find_allowed_mode(inputs: Iterable[Path], group: int) -> int:
    """The widest mode at which a file of `group` is open to nobody who is shut out of one of `inputs`."""
    mode = 0o777
    for given in inputs:
        path = Path(os.path.realpath(given))
        for entry in (*path.parents, path, *path.rglob("*")):
            try:
                found = entry.stat()
            except OSError:
                return OWNER
            bits = found.st_mode
            if found.st_gid != group:
                bits = (bits & OTHERS) * 0o011  # to this entry, the members of `group` are anyone
            if stat.S_ISDIR(found.st_mode):
                mode &= OWNER | (GROUP if bits & stat.S_IXGRP else 0) | (OTHERS if bits & stat.S_IXOTH else 0)
            else:
                mode &= OWNER | bits | (bits & 0o044) >> 2  # who may read it may enter a folder made from it
    return mode


def set_mode(path: Path, mode: int) -> None:
    """Windows has no modes: a file takes its folder's access list. Nor have FAT and some network drives."""
    if sys.platform != "win32":
        with suppress(OSError):
            path.chmod(mode)
