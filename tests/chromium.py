"""A real browser for tests and benchmarks: the Chromium on PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def launch_options(*flags):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    return {"executable_path": program, "args": [*FLAGS, *flags]}


@contextmanager
def launched():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(**launch_options())
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def browser():
    with launched() as chromium:
        yield chromium
