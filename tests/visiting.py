"""`mien serve` as a process, and a visitor's browser tab on it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

RENDER = "Make the signed file"
PATIENCE = 90_000  # ms
expect.set_options(timeout=PATIENCE)


@contextmanager
def served(home, *arguments, command=(sys.executable, "-m", "mien"), **environment):
    """The app's address. Its files are under `home`."""
    with subprocess.Popen(
        [*command, "serve", "--port", "0", *arguments],
        env={**os.environ, "MIEN_HOME": str(home), **environment},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://")
            yield address
        finally:
            server.terminate()


class Visit:
    """One tab. `strays` gathers requests to other addresses, made or blocked, and errors in scripts."""

    def __init__(self, context, address):
        self.page, self.address, self.strays = context.new_page(), address, []
        self.page.set_default_timeout(PATIENCE)
        own = (f"{address}/", "data:", "blob:")
        self.page.on("request", lambda request: request.url.startswith(own) or self.strays.append(request.url))
        self.page.on("console", lambda line: "Content Security Policy" in line.text and self.strays.append(line.text))
        self.page.on("pageerror", lambda error: self.strays.append(error))
        self.page.goto(address)

    def open(self, tab):
        self.page.get_by_role("tab", name=tab).click()

    def give(self, drop, *files):
        self.page.locator(f"#{drop} .chooser").set_input_files(files)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def edit(self, file):
        self.give("edit-file", file)
        expect(self.page.get_by_alt_text("After")).to_be_visible()

    def reaches(self, panel, stage):
        ended = self.page.locator(f"#{panel} :is([data-stage={stage}], [data-stage=failed])")
        expect(ended).to_be_visible()
        assert ended.get_attribute("data-stage") == stage, ended.inner_text()

    def download(self, folder, name="Download"):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=name).click()
        started.value.save_as(path := Path(folder) / started.value.suggested_filename)
        return path
