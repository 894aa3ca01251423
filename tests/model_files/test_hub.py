"""`hf://` addresses, against a stand-in for the hub on this computer."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import run_mien

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(model, tmp_path):
    content = model.read_bytes()
    files = {"/ann/faces/resolve/main/swaps/flat.onnx": content, "/ann/faces/resolve/main/cut.onnx": content[:100]}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", "1" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()

        def do_GET(self):
            server.downloads += self.path in files
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

    def inspect(address):
        own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        return run_mien("inspect", address, "--json", env=own | settings)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads, server.inspect = 0, inspect
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_is_downloaded_once_and_then_works_offline(hub, model):
    def digest():
        return json.loads(hub.inspect("hf://ann/faces/swaps/flat.onnx").stdout)["sha256"]

    assert digest() == digest() == hashlib.sha256(model.read_bytes()).hexdigest() and hub.downloads == 1
    hub.shutdown()
    hub.server_close()
    assert digest() == hashlib.sha256(model.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://ann/faces/absent.onnx", "cannot be downloaded"),
        ("hf://ann/faces/cut.onnx", "is not a whole ONNX file"),
        ("hf://ann/faces", "is not of the form"),
    ],
)
def test_a_bad_address_is_named_with_its_cause(hub, address, cause):
    result = hub.inspect(address)
    assert result.returncode == 1 and result.stderr.splitlines()[-1].startswith(f"mien: {address}: {cause}")
