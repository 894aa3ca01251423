"""The command line: parsing and printing only."""

import atexit
import gc
import os
import signal
import sys

from mien.core import system


def main() -> None:
    # NumPy's matrices here are tiny, and its idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    system.set_output_encoding()
    atexit.register(gc.freeze)  # a last search for garbage would only delay the exit
    with system.handle_stop_signals(signal.default_int_handler):
        system.watch_parent()
        from mien.cli.commands import app

        # On Windows, Typer would take `f[1].jpg` for a pattern and `%%` for a variable.
        app(system.expand_wildcards(sys.argv[1:]), prog_name="mien", windows_expand_args=False)
