"""The web app's child processes, and the events through which it follows them."""

import time

import pytest
from support import state

from mien.web.jobs import Jobs


def finish(jobs, folder, *words):
    folder.mkdir()
    jobs.submit(folder.parent, folder, "lane", words)
    while jobs.status(folder).active:
        time.sleep(0.05)
    return jobs.status(folder)


@pytest.mark.slow
def test_results_messages_and_failures_come_as_events_whatever_their_words(clip, model, tmp_path):
    jobs, output, missing = Jobs(), tmp_path / "done" / "фото.mp4", tmp_path / "stopped 50%, 3 s left"
    done = finish(jobs, tmp_path / "done", "edit", clip, "--with", model, "--strength", 0, "-o", output)
    assert (done.stage, done.written, state(output)) == ("done", [output], "Valid")
    assert done.messages == ["a strength of 0 leaves every face as it is"]
    failed = finish(jobs, tmp_path / "failed", "upscale", missing)
    assert (failed.stage, failed.messages, failed.progress) == ("failed", [f"{missing}: does not exist"], None)
    jobs.close()
