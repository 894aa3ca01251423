"""Who may ask for what. Every request passes here before Gradio sees it."""

import asyncio
import hmac
import json
import re
import secrets
import socket
from typing import Any
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.web.markup import views
from mien.web.storage import RUN_DAYS, Storage

VISITOR_COOKIE, ADMITTED_COOKIE = "mien-visitor", "mien-admitted"
LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
MOST_BODY_BYTES = 2**20
SECONDS_PER_GUESS = 1
EVENT = "/gradio_api/run/predict"
# Gradio's other routes serve any file in its cache, fetch addresses, and describe or monitor the app.
OPEN_ROUTES = re.compile(
    r"GET /(|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte|results)/.+)"
    rf"|POST (/uploads|{EVENT})"
)
HEADERS = {
    # Gradio's page has inline scripts, and compiles its components' templates.
    "content-security-policy": "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval';"
    " style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; object-src 'none';"
    " base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


async def small_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MOST_BODY_BYTES:
            raise ValueError("the request is too large")
    return body


def without_files(fields: dict[str, Any]) -> dict[str, Any]:
    """Gradio would read or download whatever such an object points to, in any input of any event."""
    if "path" in fields:
        raise ValueError("files go to /uploads")
    return fields


class Guard:
    def __init__(self, app: ASGIApp, storage: Storage, host: str, password: str | None) -> None:
        self.app, self.storage, self.password = app, storage, password
        machine = socket.gethostname().lower()
        self.names = LOOPBACK_NAMES | {host.lower()} | ({machine, f"{machine}.local"} if password else set())
        self.secret, self.guessing = secrets.token_bytes(32), asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        cookie = request.cookies.get(VISITOR_COOKIE, "")
        cookie = cookie if re.fullmatch(r"[0-9a-f]{64}", cookie) else secrets.token_hex(32)
        scope["state"] = {"visitor": self.storage.visitor(cookie)}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if not scope["path"].startswith(("/assets/", "/static/", "/svelte/")):
                    headers["cache-control"] = "no-store"
                if scope["path"] == "/" and message["status"] in (200, 401):
                    lasting = f"Max-Age={4 * RUN_DAYS * 86400}; Path=/; HttpOnly; SameSite=Lax"
                    headers.append("set-cookie", f"{VISITOR_COOKIE}={cookie}; {lasting}")
            await send(message)

        try:
            answer = await self.refusal(request, cookie)
            if answer is None and scope["path"] == EVENT:
                receive = await self.checked_event(request)
        except (ValueError, TypeError, RecursionError) as error:
            answer = PlainTextResponse(f"This request cannot be used: {error}", 400)
        await (answer or self.app)(scope, receive, send_with_headers)

    def is_foreign(self, request: Request) -> bool:
        host, headers = request.headers.get("host", ""), request.headers
        if urlsplit(f"//{host}").hostname not in {*self.names, request.scope["server"][0]}:
            return True
        if "origin" in headers and urlsplit(headers["origin"]).netloc != host:
            return True
        # Another site may link to the page, but not load any part of it.
        is_link = (request.method, request.scope["path"]) == ("GET", "/")
        return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link

    async def refusal(self, request: Request, cookie: str) -> Response | None:
        route = f"{request.method} {request.scope['path']}"
        if self.is_foreign(request):
            return PlainTextResponse("mien answers only its own page, at its own address.", 403)
        if self.password:
            ticket = hmac.new(self.secret, cookie.encode(), "sha256").hexdigest()
            if route == "POST /":
                return await self.admission(request, self.password, ticket)
            if not hmac.compare_digest(request.cookies.get(ADMITTED_COOKIE, "").encode(), ticket.encode()):
                return HTMLResponse(views.login(wrong=False), 401)
        if not OPEN_ROUTES.fullmatch(route) or "deep_link" in request.query_params:
            return PlainTextResponse("There is nothing here.", 404)
        if request.method == "POST" and request.cookies.get(VISITOR_COOKIE) != cookie:
            return PlainTextResponse("mien needs a cookie to tell whose files are whose; reload the page.", 403)
        return None

    async def admission(self, request: Request, password: str, ticket: str) -> Response:
        guess = parse_qs((await small_body(request)).decode()).get("password", [""])[0]
        async with self.guessing:
            if not hmac.compare_digest(guess.encode(), password.encode()):
                await asyncio.sleep(SECONDS_PER_GUESS)
                return HTMLResponse(views.login(wrong=True), 401)
        response = RedirectResponse("/", 303)
        response.set_cookie(ADMITTED_COOKIE, ticket, httponly=True)
        return response

    async def checked_event(self, request: Request) -> Receive:
        event = json.loads(await small_body(request), object_hook=without_files)
        if not isinstance(event, dict):
            raise TypeError("it is not a JSON object")
        # The browser chooses the name of its session, and could choose another visitor's.
        event["session_hash"] = f"{request.state.visitor.folder.name}{event.get('session_hash')}"
        waiting: list[Message] = [{"type": "http.request", "body": json.dumps(event).encode()}]

        async def receive() -> Message:
            return waiting.pop() if waiting else await request.receive()

        return receive
