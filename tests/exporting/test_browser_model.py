"""Exported models under onnxruntime-web in Chromium, through the example that follows docs/models.md."""

import base64
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from chromium import browser  # noqa: F401
from support import landmarks
from training_support import psnr, trained_face

import mien
from mien.exporting.examples import crop_example, run_example
from mien.media.canvas import Canvas
from mien.model_files.store import WEIGHTS, load_model

pytestmark = [pytest.mark.browser, pytest.mark.slow]

RUNTIME = Path(__file__).parents[1] / "browser" / "node_modules" / "onnxruntime-web" / "dist"
EXAMPLE = Path(__file__).parents[2] / "examples" / "browser.js"
PAGE = """<script src="runtime/ort.wasm.min.js"></script>
<script>
  ort.env.wasm.numThreads = 1;
  const load = async ([file, card]) => ({ session: await ort.InferenceSession.create(file), card });
  const decode = (text) => Uint8ClampedArray.from(atob(text), (each) => each.charCodeAt(0));
  const encode = ({ data }) => btoa(Array.from(new Uint8Array(data.buffer), (b) => String.fromCharCode(b)).join(""));
</script>"""
RUN = """async ([model, pixels, points]) => {
  const crop = { data: decode(pixels), width: model[1].size, height: model[1].size };
  const maps = await (await import("./browser.js")).run(await load(model), crop, points);
  return Object.fromEntries(Object.entries(maps).map(([name, map]) => [name, encode(map)]));
}"""
EDIT = """async ([model, masker, pixels, width, points]) => {
  const { edit } = await import("./browser.js");
  return encode(await edit(new ImageData(decode(pixels), width), points, await load(model), await load(masker)));
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not RUNTIME.exists():
        pytest.skip("needs onnxruntime-web: npm install --prefix tests/browser")
    folder = tmp_path_factory.mktemp("site")
    (folder / "runtime").mkdir()
    for path in (RUNTIME / "ort.wasm.min.js", *RUNTIME.glob("ort-wasm-simd-threaded.*")):
        shutil.copy(path, folder / "runtime")
    (folder / "index.html").write_text(PAGE)
    shutil.copy(EXAMPLE, folder)
    shutil.copy(WEIGHTS / "mask.onnx", folder)
    return folder


@pytest.fixture(scope="module")
def page(browser, site):  # noqa: F811
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        yield page
        server.shutdown()


@pytest.fixture(scope="module", params=["look", "swap"])
def source(request, tmp_path_factory):
    return "smile" if request.param == "look" else trained_face(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def exported(source, site):
    return Path(mien.export(source, site)["file"])


def served(path):
    return [path.name, json.loads(load_model(path).card.to_json())]


def errors_in_browser(page, path, picture, *references):
    """For each reference model, the mean distance of each of the browser's outputs from its own, and of Python's."""
    example = crop_example(Canvas.of(picture), landmarks(picture), load_model(path).card.framing)
    encoded = page.evaluate(RUN, [served(path), base64.b64encode(example.crop).decode(), example.points.tolist()])
    theirs = {name: np.frombuffer(base64.b64decode(text), np.float32) for name, text in encoded.items()}
    ours = run_example(load_model(path), example)
    assert theirs.keys() == ours.keys()
    for reference in references:
        true = run_example(load_model(reference), example)
        yield [
            {name: np.abs(side[name].ravel() - true[name].ravel()).mean() for name in true} for side in (theirs, ours)
        ]


def test_a_float_export_gives_pythons_outputs(page, source, site, astronaut):
    path = Path(mien.export(source, site, int8=False, mobile=True)["file"])
    ((errors, _),) = errors_in_browser(page, path, astronaut, source)
    assert max(errors.values()) < 0.001


@pytest.mark.parametrize("mobile", [False, True])
def test_an_int8_export_gives_pythons_outputs_but_for_rounding(page, source, exported, astronaut, mobile):
    path = Path(mien.export(exported, mobile=True, int8=False)["file"]) if mobile else exported
    (errors, _), (theirs, ours) = errors_in_browser(page, path, astronaut, path, source)
    # One value that rounds the other way tips more in each layer, so int8's noise need not be the same noise.
    assert all(max(errors[name], theirs[name]) <= 1.5 * ours[name] + 1e-4 for name in ours)


def test_the_documented_steps_give_the_picture_that_mien_does(page, exported, astronaut, monkeypatch):
    monkeypatch.setattr("mien.editing.blend.SOFTER_BY_NATURE", np.inf)  # a refinement that the steps leave out
    picture = cv2.resize(astronaut[40:210, 80:240], None, fx=1.5, fy=1.5)  # a face that is larger than the crop
    pixels = base64.b64encode(cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)).decode()
    arguments = [served(exported), served(WEIGHTS / "mask.onnx"), pixels, picture.shape[1], landmarks(picture).tolist()]
    theirs = np.frombuffer(base64.b64decode(page.evaluate(EDIT, arguments)), np.uint8)
    ours = mien.edit(picture, exported, all_faces=True)
    score = psnr(theirs.reshape(*picture.shape[:2], 4)[..., :3], ours)
    assert score > psnr(picture, ours) + 12
