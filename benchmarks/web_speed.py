"""Time `mien serve` in Chromium: the strength slider on a 12-megapixel photo, one edit, and eight visitors at once."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageOps

sys.path.extend(str(Path(__file__).parents[1] / name) for name in ("tests", "examples"))
from chromium import launched
from portraits import side_by_side
from visiting import RENDER, Visit, expect, served

import mien

# From the slider's event to the first frame that is drawn with the new picture.
MOVE = """async (slider, value) => {
    const began = performance.now(), after = document.querySelector("img.after");
    const loaded = new Promise((resolve) => after.addEventListener("load", resolve, { once: true }));
    slider.value = value;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await loaded;
    await after.decode();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - began;
}"""


def one_visitor(visit: Visit, photo: Path, moves: int) -> None:
    expect(visit.button("Smile")).to_be_visible()
    began = time.monotonic()
    visit.edit(photo)
    print(f"upload and first preview: {time.monotonic() - began:.2f} s")
    expect(visit.page.locator("#looks img").first).to_be_visible()
    slider, times = visit.page.get_by_label("range slider for Strength"), []
    for move in range(moves):
        time.sleep(0.3)
        times.append(slider.evaluate(MOVE, round(0.15 + move * 7 % 36 * 0.05, 2)))
    print(f"slider: median {statistics.median(times):.0f} ms, slowest of {moves} {max(times):.0f} ms")
    began = time.monotonic()
    visit.button(RENDER).click()
    visit.page.get_by_role("link", name="Download").wait_for()
    print(f"signed file: {time.monotonic() - began:.2f} s")


def many_visitors(visits: list[Visit], folder: Path) -> None:
    portraits = side_by_side()
    for number, visit in enumerate(visits):
        portraits.crop((0, 0, portraits.width, 400 + number)).save(photo := folder / "me.jpg")
        visit.edit(photo)
    began = time.monotonic()
    for visit in visits:
        visit.button(RENDER).dispatch_event("click")
    for number, visit in enumerate(visits):
        result = visit.download(folder / str(number))
        assert Image.open(result).height == 400 + number and mien.inspect(result)["credentials"]["state"] == "Valid"
    print(f"{len(visits)} visitors each had their own signed file after {time.monotonic() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="by default, two portraits enlarged to 4000 x 3000")
    parser.add_argument("--moves", type=int, default=20)
    parser.add_argument("--visitors", type=int, default=8)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, served(folder := Path(name)) as address, launched() as browser:
        if (photo := arguments.photo) is None:
            ImageOps.fit(side_by_side(), (4000, 3000)).save(photo := folder / "large.jpg", quality=92)
        one_visitor(Visit(browser.new_context(), address), photo, arguments.moves)
        many_visitors([Visit(browser.new_context(), address) for _ in range(arguments.visitors)], folder)


if __name__ == "__main__":
    main()
