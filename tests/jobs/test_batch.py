"""No one file ends a batch."""

import shutil

import pytest
from PIL import Image

import mien
from mien.core.events import Failed, Progressed, Written, format_event, parse_event
from mien.media.photo.reader import Photo

VERBS = {
    "edit": lambda inputs, out, model: mien.edit(inputs, model, out),
    "upscale": lambda inputs, out, model: mien.upscale(inputs, out),
    "overlay": lambda inputs, out, model: mien.overlay(inputs, out),
    "detect": lambda inputs, out, model: list(mien.detect(inputs)),
    "extract": lambda inputs, out, model: mien.extract(inputs, out, size=64),
    "average": lambda inputs, out, model: mien.morph(inputs, out.with_suffix(".png"), average=True, size=64),
}


@pytest.fixture
def three(astronaut, tmp_path):
    (folder := tmp_path / "in").mkdir()
    paths = [folder / f"{name}.png" for name in ("a", "odd", "z")]
    for path in paths:
        Image.fromarray(astronaut[40:200, 80:240]).resize((80, 80)).save(path)
    return paths


def break_reading(monkeypatch, odd, at_opening):
    """As a library's own bug would: the odd file raises on being opened, or once its frames are wanted."""
    Image.open(odd).resize((81, 81)).save(odd)
    open_image, frames = Image.open, Photo.frames

    def open_or_raise(file, *arguments, **options):
        if str(getattr(file, "name", file)).endswith(odd.name):
            raise ZeroDivisionError("no such thing")
        return open_image(file, *arguments, **options)

    def frames_or_raise(photo):
        if len(photo.pages[0].pixels) % 81 == 0:
            raise ZeroDivisionError("no such thing")
        return frames(photo)

    monkeypatch.setattr(*((Image, "open", open_or_raise) if at_opening else (Photo, "frames", frames_or_raise)))


@pytest.mark.parametrize("at_opening", [True, False], ids=["planning", "working"])
@pytest.mark.parametrize("verb", VERBS)
def test_whatever_a_file_raises_is_its_own_failure(verb, at_opening, three, model, tmp_path, monkeypatch):
    break_reading(monkeypatch, three[1], at_opening)
    with pytest.raises(mien.BatchError, match="1 of 3") as raised:
        VERBS[verb](three, tmp_path / "out", model)
    (failure,) = raised.value.failures
    assert failure.path == str(three[1]) and "no such thing" in failure.cause
    assert len(raised.value.written) == (1 if verb in ("extract", "average") else 2)
    assert all(path.exists() for path in raised.value.written)


def test_footage_is_read_past_such_a_file(three, tmp_path, monkeypatch, caplog):
    break_reading(monkeypatch, three[1], at_opening=True)
    (person,) = mien.extract(three[0].parent, tmp_path / "out", size=64)
    assert any(person.iterdir()) and "odd.png" in caplog.text


def test_a_faceless_photo_still_gets_its_line(three):
    Image.new("RGB", (64, 64)).save(three[1])
    counts = []
    with pytest.raises(mien.BatchError):
        for found in mien.detect(three):
            counts.append((found.file, len(found.faces), found.size_wh))
    assert counts == [(str(three[0]), 1, (80, 80)), (str(three[1]), 0, (64, 64)), (str(three[2]), 1, (80, 80))]


def test_each_end_is_an_event_in_order_and_progress_is_also_called(three, model, tmp_path):
    Image.new("RGB", (64, 64)).save(three[1])
    events, calls, out = [], [], tmp_path / "out"
    with pytest.raises(mien.BatchError):
        mien.edit(three, model, out, on_event=events.append, progress=lambda *each: calls.append(each))
    failed = Failed(f"{three[1]}: shows no face", str(three[1]))
    assert events[::2] == [Written(str(out / "a.png")), failed, Written(str(out / "z.png"))]
    assert events[1::2] == [Progressed(*each) for each in calls] and calls[-1] == ("Photos", 3, 3)
    assert [parse_event(format_event(event)) for event in events] == events


@pytest.mark.parametrize("callback", ["progress", "on_faces"])
def test_what_a_callers_own_function_raises_ends_the_batch(callback, clip, tmp_path):
    def cancel(*_):
        raise TimeoutError("enough")

    with pytest.raises(TimeoutError, match="enough"):
        mien.overlay([clip, shutil.copy(clip, tmp_path / "b.mp4")], tmp_path / "out", **{callback: cancel})
    assert not list(tmp_path.glob("out/*.mp4"))
