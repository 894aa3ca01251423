"""Importing Ray so that it joins quietly, and all the use of its private names."""

import logging
import os
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

# Left alone, Ray would look up its route to a public DNS server, swap a loopback address for the one found, and try a
# dead head for ten minutes. It reads these on import.
with patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_NUM_REDIS_GET_RETRIES="1"):
    import ray

log = logging.getLogger(__name__)

TESTED_VERSIONS = ("2.61.",)  # any other is left as it is


def log_news(news: dict[str, Any], ignore_prefix: bool) -> None:
    for line in news["lines"]:
        log.warning("Ray: %s", textwrap.shorten(line, 200))


@contextmanager
def patch_ray() -> Iterator[None]:
    """Ray has no setting that keeps its news of lost workers off stdout, nor for the above once it is imported."""
    if not ray.__version__.startswith(TESTED_VERSIONS):
        yield
        return
    with (
        patch.multiple("ray._private.ray_constants", ENABLE_RAY_CLUSTER=False, NUM_REDIS_GET_RETRIES=1),
        patch("ray._private.worker.print_to_stdstream", log_news),
    ):
        yield
