"""What the web app refuses, and what it deletes."""

import http.client
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from PIL import Image
from support import state
from visiting import RENDER, served

from mien import UsageError
from mien.web import serve
from mien.web.storage import FILE_HOURS, MOST_UPLOAD_BYTES, RUN_DAYS, RUNS, Storage

# mien without PyTorch, which notes every connection that it opens and every name that it looks up.
WATCHED = """
import os, sys
def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print(event, arguments[event == "socket.connect"], file=open(os.environ["NOTES"], "a"), flush=True)
sys.addaudithook(note)
sys.modules.update(dict.fromkeys(["torch", "safetensors", "tensorboard", "matplotlib", "onnx", "scipy"]))
from mien.cli import main
main()
"""
PASSWORD = "correct hörse"

pytestmark = pytest.mark.slow  # the server takes seconds to start


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def address(home):
    command = sys.executable, "-c", WATCHED
    with served(home, command=command, NOTES=str(home / "notes"), MIEN_PASSWORD=PASSWORD) as address:
        yield address


def stranger(address):
    return httpx.Client(base_url=address, trust_env=False, timeout=120)


def admitted(address):
    client = stranger(address)
    client.get("/")
    assert client.post("/", data={"password": PASSWORD}, follow_redirects=True).status_code == 200
    return client


def upload(client, path, name=None):
    return client.post("/uploads", params={"name": name or path.name}, content=path.read_bytes()).json()["key"]


def event(client, target, *data):
    """What the app answers when the component with this id or text is used."""
    config = client.get("/config").json()
    props = {each["id"]: each["props"] for each in config["components"]}
    component = next(
        key for key, each in props.items() if target in (each.get("elem_id"), each.get("value"), each.get("label"))
    )
    index = next(each["id"] for each in config["dependencies"] if each["targets"][0][0] == component)
    return client.post("/gradio_api/run/predict", json={"fn_index": index, "data": data, "session_hash": "tab"})


def test_other_addresses_need_a_password():
    with pytest.raises(UsageError, match="needs a password"):
        serve("0.0.0.0", 0)


def test_nothing_is_given_without_the_password(address):
    assert urlsplit(address).hostname == "127.0.0.1"
    client = stranger(address)
    assert "Password" in client.get("/").text
    assert client.post("/", data={"password": "wrong"}).status_code == 401
    client.cookies.set("mien-admitted", admitted(address).cookies["mien-admitted"])
    assert client.get("/config").status_code == client.post("/uploads?name=a", content=b"a").status_code == 401


def test_foreign_hosts_and_origins_are_refused(address):
    client, port = admitted(address), urlsplit(address).port
    for headers in (
        {"Host": f"rebound.example:{port}"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/config", headers=headers).status_code == 403
        assert client.post("/uploads?name=a", content=b"a", headers=headers).status_code == 403
    assert client.get("/config", headers={"Origin": address}).status_code == 200
    assert client.get("/config", headers={"Host": f"localhost:{port}"}).status_code == 200


def test_no_route_or_event_reaches_a_file_that_is_not_the_visitors_own(address, home, photo):
    owner, other = admitted(address), admitted(address)
    key = upload(owner, photo)
    (path,) = home.glob(f"web/*/{key}")
    assert "credentials" in event(owner, "inspect-files", [key]).text
    for name in (
        key,
        str(path),
        f"../{path.relative_to(home / 'web')}",
        f"uploads/../../{path.relative_to(home / 'web')}",
    ):
        assert "has been deleted" in event(other, "inspect-files", [name]).text
    for target in (str(path), f"{address}/favicon.ico"):
        assert (
            event(other, "inspect-files", [{"path": target, "meta": {"_type": "gradio.FileData"}}]).status_code == 400
        )
    for route in (f"/results/{key}", f"/gradio_api/file={path}", f"/gradio_api/proxy={address}", "/gradio_api/info"):
        assert owner.get(route).status_code == 404
    assert owner.post("/gradio_api/upload", files={"files": b"a"}).status_code == 404


def test_values_that_the_page_does_not_offer_are_refused(address, photo):
    client = admitted(address)
    keys = [upload(client, photo)] * 2
    assert "look" in event(client, "Or a bundled model", "smile").text
    assert event(client, "Or a bundled model", str(photo)).is_error
    assert event(client, "Make the morph", keys, "../../morph.mp4", 1, False).is_error
    assert "has been deleted" in event(client, RENDER, keys[0], [str(photo)], 1, []).text


def test_eight_visitors_at_once_each_get_their_own_result(address, astronaut, tmp_path):
    clients, together = [admitted(address) for _ in range(8)], threading.Barrier(8, timeout=120)

    def visit(number):
        client, path = clients[number], tmp_path / f"{number}.png"
        Image.fromarray(astronaut[: 240 + number]).save(path)
        together.wait()
        job = re.search(r"edits/\w+", event(client, RENDER, upload(client, path, "me.png"), ["smile"], 1, []).text)[0]
        deadline = time.monotonic() + 300
        while (response := client.get(f"/results/{job}/out/me-mien.png")).is_error and time.monotonic() < deadline:
            time.sleep(0.5)
        path.write_bytes(response.content)
        return response.url, path

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(visit, range(8)))
    for number, (url, path) in enumerate(results):
        assert Image.open(path).height == 240 + number and state(path) == "Valid"
        assert [client.get(url).is_success for client in clients] == [each == number for each in range(8)]


def test_uploads_stay_in_their_folder_and_under_the_limit(address, home, photo):
    client = admitted(address)
    key = upload(client, photo, "../../" + "é" * 300 + ".png")
    assert key.count("/") == 2 and key.endswith("é.png") and list(home.glob(f"web/*/{key}"))
    chunked = client.post(
        "/uploads?name=a",
        content=iter([b"more than it says"]),
        headers={"Transfer-Encoding": "chunked", "Content-Length": "1"},
    )
    assert chunked.is_client_error
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    cookies = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
    headers = {"Content-Length": str(MOST_UPLOAD_BYTES + 1), "Cookie": cookies}
    connection.request("POST", "/uploads?name=huge.mp4", headers=headers)
    response = connection.getresponse()
    assert response.status == 413 and b"huge.mp4: is over the limit of 2 GB" in response.read()


def test_the_server_needs_neither_pytorch_nor_the_network(address, home, photo):
    client = admitted(address)
    assert ".[train]" in client.get("/config").text
    key = upload(client, photo)
    assert key in event(client, "edit-file", [key]).text
    assert (home / "notes").read_text() == "socket.getaddrinfo 127.0.0.1\n"


def test_files_are_deleted_after_the_stated_times(tmp_path):
    storage = Storage(tmp_path)
    visitor = storage.visitor("cookie")

    def aged(shelf, seconds):
        (file := visitor.new_entry(shelf) / "file").touch()
        os.utime(file.parent, (time.time() - seconds,) * 2)
        return file

    day, week = FILE_HOURS * 3600, RUN_DAYS * 86400
    old = [aged("uploads", day + 60), aged("edits", day + 60), aged(RUNS, week + 60)]
    young, used, run = aged("uploads", day - 60), aged("uploads", day + 60), aged(RUNS, week - 60)
    visitor.use(visitor.key(used))
    storage.sweep()
    assert not any(file.exists() for file in old) and young.exists() and used.exists() and run.exists()
    storage.close()
    assert list(tmp_path.rglob("file")) == [run]
