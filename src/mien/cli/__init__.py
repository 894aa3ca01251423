"""The command line: parsing and printing only."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    # NumPy's matrices here are tiny, and its idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # a last search for garbage would only delay the exit
    from mien.cli.commands import app

    app(prog_name="mien")
