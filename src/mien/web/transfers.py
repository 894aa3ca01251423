"""Files in and out. None passes through Gradio, whose cache is open to every visitor who knows a path."""

import re
from pathlib import Path

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response

from mien.errors import FileError, blame
from mien.web.storage import MOST_UPLOAD_BYTES, MOST_VISITOR_BYTES, RUNS, Visitor, safe_name

TOO_LARGE = f"is over the limit of {MOST_UPLOAD_BYTES // 10**9} GB for an upload"
NO_ROOM = f"would take your files over the limit of {MOST_VISITOR_BYTES // 10**9} GB; delete some first"
RESULT_KEY = re.compile(rf"{RUNS}/\w+/out/[^/]+\.onnx|(?!{RUNS}/)\w+/\w+/out/[^/]+")

router = APIRouter()


@router.post("/uploads")
async def upload(request: Request, name: str) -> Response:
    visitor: Visitor = request.state.visitor
    name, room = safe_name(name), MOST_VISITOR_BYTES - await run_in_threadpool(visitor.used_bytes)
    # The server holds a request to its stated length, unless it comes in chunks.
    if (size := request.headers.get("content-length")) is None or "transfer-encoding" in request.headers:
        return JSONResponse({"error": f"{name}: was sent without its length"}, 411)
    if int(size) > min(MOST_UPLOAD_BYTES, room):
        return JSONResponse({"error": f"{name}: {TOO_LARGE if int(size) > MOST_UPLOAD_BYTES else NO_ROOM}"}, 413)
    entries: list[Path] = []
    try:
        entries.append(visitor.new_entry("uploads"))
        with blame(name, "cannot be stored", ClientDisconnect), (entries[0] / name).open("wb") as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
    except FileError as error:
        visitor.storage.delete(entries)
        return JSONResponse({"error": str(error)}, 507)
    return JSONResponse({"key": visitor.key(entries[0] / name)})


@router.get("/results/{key:path}")
def result(request: Request, key: str) -> Response:
    """Only a job's signed result, or a run's models. Uploads are never served."""
    path = request.state.visitor.find(key)
    if path is None or not RESULT_KEY.fullmatch(key) or not path.is_file():
        return PlainTextResponse("There is nothing here. Results are deleted after a time.", 404)
    return FileResponse(path, filename=path.name)
