"""The web app, as its visitors meet it in Chromium."""

import base64
import io
import os
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from chromium import browser, launch_options  # noqa: F401
from PIL import Image
from playwright.sync_api import expect
from previews import measure_difference
from support import ffmpeg, flat_model, frame_times, shown_frames, state, streams
from visiting import RENDER, Visit, served

import mien

LEFT, RIGHT = np.s_[..., :320, :], np.s_[..., 320:, :]
HOSTILE = "<img src=x onerror=fetch(1)>${fetch(2)}{{x}} & 100% #é"

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def address():
    with served(os.environ["MIEN_HOME"]) as address:
        yield address


@pytest.fixture
def arrive(browser, address):  # noqa: F811
    """Opens a tab for a new visitor, or for the one whose `context` is given. None may reach another address."""
    visits = []

    def arrive(context=None, **options):
        visits.append(Visit(context or browser.new_context(**options), address))
        return visits[-1]

    yield arrive
    for visit in visits:
        visit.page.context.close()
    assert [stray for visit in visits for stray in visit.strays] == []


@pytest.fixture(scope="module")
def pair(tmp_path_factory, astronaut, hopper):
    Image.fromarray(np.hstack([astronaut, hopper])).save(path := tmp_path_factory.mktemp("pair") / "pair.png")
    return path


def pixels(path):
    return np.array(Image.open(path).convert("RGB"))


def shown_file(image):
    return base64.b64decode(image.get_attribute("src").partition(",")[2])


def preview_after(visit, action):
    """The preview's file, once `action` has changed it."""
    after = visit.page.get_by_alt_text("After")
    earlier = after.get_attribute("src")
    action()
    expect(after).not_to_have_attribute("src", earlier)
    return shown_file(after)


def test_a_photo_is_edited_by_keyboard_and_comes_back_signed(arrive, pair, tmp_path):
    visit = arrive()
    with visit.page.expect_file_chooser() as chooser:
        visit.page.get_by_label("Drop a photo or a video or choose").press("Enter")
    chooser.value.set_files(pair)
    expect(visit.page.locator("#looks img")).to_have_count(7)
    assert len({each.get_attribute("src") for each in visit.page.locator("#looks img").all()}) == 7
    preview_after(visit, lambda: visit.button("Older").press("Space"))
    preview_after(visit, lambda: visit.button("Face 2").press("Enter"))
    visit.page.get_by_label("Divide between").press("End")
    strength = visit.page.get_by_label("range slider for Strength")
    (shown := tmp_path / "shown.jpg").write_bytes(preview_after(visit, lambda: strength.press("End")))
    expect(visit.page.get_by_alt_text("Before")).to_have_css("clip-path", "inset(0px 0% 0px 0px)")
    visit.button(RENDER).press("Enter")
    result = visit.download(tmp_path)

    assert result.name == "pair-mien.png" and state(result) == state(shown) == "Valid"
    assert np.array_equal(pixels(result)[LEFT], pixels(pair)[LEFT])
    expected = mien.edit(pixels(pair), ["smile", "older"], strength=2).astype(int)
    assert np.abs(pixels(result) - expected)[RIGHT].mean() < 0.05
    assert measure_difference(shown.read_bytes(), pixels(result)) == 0

    visit.open("Inspect")
    visit.give("inspect-files", result)
    expect(visit.page.locator("#facts")).to_contain_text(re.compile(r"smile[\s\S]*older"))


def test_a_video_is_previewed_and_the_clicked_person_is_changed_throughout(arrive, pair, tmp_path):
    # Matroska would keep its credentials in a second file, which a download would lose.
    ffmpeg(
        *("-loop", 1, "-r", 6, "-i", pair, "-f", "lavfi", "-i", "sine", "-t", 2),
        *("-vf", "crop=544:256:2*n:0,format=yuv420p", "-crf", 10, "-c:a", "aac", clip := tmp_path / "clip.mkv"),
    )
    visit = arrive()
    visit.edit(clip)
    preview_after(visit, visit.button("Face 2").click)
    first = visit.button("Face 2").bounding_box()["x"]
    preview_after(visit, lambda: visit.page.get_by_label("range slider for Preview at second").press("End"))
    assert visit.button("Face 2").bounding_box()["x"] < first - 15
    expect(visit.button("Face 2")).to_have_attribute("aria-pressed", "true")
    expect(visit.button("Face 1")).to_have_attribute("aria-pressed", "false")
    visit.button(RENDER).click()
    result = visit.download(tmp_path)

    assert result.name == "clip-mien.mp4" and state(result) == "Valid" and streams(result, "a")
    change = np.abs(shown_frames(result, 544, 256) - shown_frames(clip, 544, 256)) > 20
    assert len(change) == 12 and change[..., 320:].sum(axis=(1, 2)).min() > 100 and change[..., :280].sum() < 50


def test_a_run_outlives_its_tab_and_its_model_is_used_at_once(arrive, photo, pair, tmp_path):
    visit = arrive()
    visit.open("Train")
    visit.give("footage-a", photo)
    visit.give("footage-b", pair)
    expect(visit.page.locator(".people img")).to_have_count(3)
    hopper = min(visit.page.locator("#who-b img").all(), key=lambda image: pixels(io.BytesIO(shown_file(image))).mean())
    hopper.click()
    visit.button("Start training").click()
    expect(visit.page.locator(".alert:visible")).to_contain_text("agreed")
    visit.page.get_by_label("has agreed").check()
    visit.button("Start training").click()
    visit.reaches("run", "running")
    visit.page.close()

    visit = arrive(visit.page.context)
    visit.open("Train")
    expect(visit.page.locator("#run img")).to_be_visible()
    visit.reaches("run", "running")
    visit.button("Stop").click()
    visit.reaches("run", "stopped")
    expect(visit.page.locator("#run svg").first).to_be_visible()
    model = visit.download(tmp_path, "B's face on A")
    assert mien.inspect(model)["task"] == "swap"
    visit.button("Continue").click()
    expect(visit.page.locator("#run")).to_contain_text("resuming")
    visit.button("Stop").click()
    visit.reaches("run", "stopped")

    visit.button("Use in Edit").click()
    visit.edit(pair)
    visit.button(RENDER).click()
    result = visit.download(tmp_path)
    change = np.abs(pixels(result).astype(int) - pixels(pair)).max(axis=2) > 0
    assert change[:, :320].sum() > 500 and change[:, 320:].sum() > 500 and state(result) == "Valid"
    assert all("swap" in each for each in mien.inspect(result)["credentials"]["edits"])


def test_morph_and_upscale_at_a_phones_width(arrive, photo, hopper, tmp_path):
    Image.fromarray(hopper).save(other := tmp_path / photo.name)
    visit = arrive(viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True)
    visit.edit(photo)
    widths = [visit.page.evaluate("document.documentElement.scrollWidth")]
    visit.open("Morph")
    visit.give("morph-photos", photo, other)
    expect(visit.page.locator("#morph-photos li")).to_have_count(2)
    visit.page.get_by_label("number input for Seconds").fill("0.5")
    visit.button("Make the morph").click()
    morph = visit.download(tmp_path)
    assert state(morph) == "Valid" and len(frame_times(morph)) == 15
    widths.append(visit.page.evaluate("document.documentElement.scrollWidth"))

    visit.open("Upscale")
    visit.give("upscale-file", photo)
    expect(visit.page.locator("#upscale-file li")).to_have_count(1)
    visit.button("Enlarge").click()
    larger = visit.download(tmp_path)
    assert state(larger) == "Valid" and Image.open(larger).size == (640, 512)
    assert widths == [360, 360]


def test_jobs_queue_and_can_be_cancelled_while_the_page_goes_on(arrive, clip, tmp_path):
    ffmpeg("-stream_loop", 1500, "-i", clip, "-an", "-c", "copy", long := tmp_path / "long.mp4")
    first, second = arrive(), arrive()
    first.edit(long)
    second.edit(clip)
    first.button(RENDER).click()
    expect(first.page.locator("#edits-job progress[value]")).to_be_visible()
    second.button(RENDER).click()
    expect(second.page.locator("#edits-job")).to_contain_text("Waiting: 1 ahead of you")
    preview_after(first, first.button("Older").click)
    first.button("Cancel").click()
    first.reaches("edits-job", "stopped")
    expect(first.page.get_by_role("link", name="Download")).to_have_count(0)
    assert state(second.download(tmp_path)) == "Valid"


def test_bad_files_get_plain_messages_as_text_and_can_be_deleted(arrive, tmp_path):
    (bad := tmp_path / f"{HOSTILE}.jpg").write_text("no picture")
    Image.new("RGB", (64, 64)).save(blank := tmp_path / f"{HOSTILE}.png")
    visit = arrive()
    visit.give("edit-file", bad)
    alert = visit.page.locator(".alert:visible")
    expect(alert).to_have_text(re.compile(rf"^{re.escape(bad.name)}: (is not a photo or a video|cannot be)"))
    visit.edit(blank)
    visit.button(RENDER).click()
    expect(alert).to_have_text(f"{blank.name}: shows no face")
    visit.open("Inspect")
    visit.give("inspect-files", flat_model(tmp_path / "model.onnx", description=HOSTILE))
    expect(visit.page.locator("#facts")).to_contain_text(HOSTILE)
    assert visit.page.locator("img[src=x]").count() == 0

    home = Path(os.environ["MIEN_HOME"])
    assert list(home.rglob("*onerror*"))
    visit.page.once("dialog", lambda question: question.accept())
    with visit.page.expect_event("load"):
        visit.button("Delete all my files now").click()
    assert not list(home.rglob("*onerror*"))


def test_a_selfie_is_one_still_and_leaves_the_camera_off(browser, address, photo, tmp_path):  # noqa: F811
    ffmpeg("-i", photo, "-pix_fmt", "yuv420p", camera := tmp_path / "camera.y4m")
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
    with closing(browser.browser_type.launch(**launch_options(*flags))) as with_camera:
        visit = Visit(with_camera.new_context(permissions=["camera"]), address)
        visit.page.locator("#edit-file").get_by_text("Take a selfie").click()
        visit.button("Take the photo").click()
        expect(visit.button("Face 1")).to_be_visible()
        assert visit.page.locator("#edit-file video").evaluate("video => video.srcObject.active") is False
        assert visit.strays == []
