"""The one place where a file's failure is caught, so that no one file can end the work on others."""

import traceback
from collections.abc import Callable
from typing import TypeVar

from mien.errors import FileError, MienError

Result = TypeVar("Result")


def attempt(work: Callable[[], Result], source: object) -> Result | FileError:
    """The result of `work`, or whatever it raised as a failure of `source`."""
    try:
        return work()
    except FileError as error:
        return error.with_traceback(None)  # which would hold on to the pixels
    except MienError:
        raise  # wrong usage or a missing device, which no file is to blame for
    except MemoryError:
        return FileError(str(source), "needs more memory than is free")
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        failure = FileError(str(source), f"cannot be used ({type(error).__name__}: {error})")
        failure.__cause__ = error
        return failure
