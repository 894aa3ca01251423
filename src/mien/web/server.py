"""Putting the app together, and running it until it is stopped."""

import ipaddress
import os
import socket
import threading
from pathlib import Path

import gradio as gr
import platformdirs
import uvicorn
from fastapi import FastAPI

from mien.core.settings import check_range
from mien.core.system import handle_stop_signals
from mien.errors import UsageError, blame
from mien.web import transfers
from mien.web.guard import Guard
from mien.web.markup import ASSETS
from mien.web.page import THEME, page
from mien.web.storage import Storage

SWEEP_SECONDS = 30


def application(storage: Storage, host: str, password: str | None) -> Guard:
    app = FastAPI(openapi_url=None)
    app.include_router(transfers.router)
    # Each switch is given, as Gradio would otherwise take it from the environment.
    gr.mount_gradio_app(
        app,
        page(),
        "/",
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        pwa=False,
        mcp_server=False,
        theme=THEME,
        css_paths=ASSETS / "page.css",
        favicon_path=str(ASSETS / "icon.svg"),
    )
    return Guard(app, storage, host, password)


def listener(host: str, port: int, password: str | None) -> socket.socket:
    check_range("port", port, 0, 65535)
    with blame(f"{host}:{port}", "cannot be listened on", UnicodeError):
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0])  # IPv4, where a name has both
        if not password and not ipaddress.ip_address(address[0]).is_loopback:
            raise UsageError(f"other computers can reach {host}, so it needs a password: set MIEN_PASSWORD")
        return socket.create_server(address, family=family)


def keep_swept(storage: Storage, closing: threading.Event) -> None:
    while not closing.wait(SWEEP_SECONDS):
        storage.sweep()


def serve(host: str = "127.0.0.1", port: int = 7860, password: str | None = None) -> None:
    """Run the web app until Ctrl-C. Any `host` but this computer's loopback needs a `password`."""
    with listener(host, port, password) as listening:
        root = Path(os.environ.get("MIEN_HOME") or platformdirs.user_data_path("mien")).resolve() / "web"
        with blame(root, "cannot hold visitors' files; set MIEN_HOME to a folder that can"):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        storage, closing = Storage(root), threading.Event()
        storage.sweep()
        config = uvicorn.Config(
            application(storage, host, password),
            lifespan="off",  # it would start Gradio's queue, which is not used, and polls a thousand times a second
            ws="none",
            proxy_headers=False,
            log_level="warning",
            timeout_graceful_shutdown=2,
        )
        threading.Thread(target=keep_swept, args=(storage, closing), daemon=True).start()
        address, port = listening.getsockname()[:2]
        name = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host
        print(f"http://{f'[{name}]' if ':' in name else name}:{port}", flush=True)
        try:
            server = uvicorn.Server(config)
            # Closing the terminal should save runs and delete uploads, as Ctrl-C does.
            with handle_stop_signals(lambda *_: setattr(server, "should_exit", True)):
                server.run([listening])
        finally:
            closing.set()
            storage.close()
