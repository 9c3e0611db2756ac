"""Files that a client sends. They get a folder of their own, where an importer finds nothing else."""

import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from context_time_machine.errors import BadInput
from context_time_machine.importers.source import Upload

_UNNAMED = "upload.json"
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}

# The body is read by hand, since it may be either of these.
REQUEST_BODY = {
    "requestBody": {
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILES}}},
            "application/json": {"schema": {"description": "What a file would hold."}},
        }
    }
}


async def _received(
    request: Request, data: Annotated[str | None, Query(description="JSON text, in place of a body.")] = None
) -> AsyncIterator[list[Upload]]:
    with tempfile.TemporaryDirectory(prefix="timemachine-") as private:
        folder = Path(private, "upload")
        folder.mkdir()
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            async with request.form() as form:
                files = [each for each in form.getlist("file") if isinstance(each, UploadFile)]
                uploads = [await run_in_threadpool(_saved, each, folder) for each in files]
        else:
            uploads = await _streamed(request, folder)
        uploads = uploads or _written((data or "").encode(errors="replace"), folder)
        if not uploads:
            raise BadInput(
                "no run was sent; give a multipart field named `file`, a JSON body, or JSON text as `data`"
            )
        yield uploads


def _saved(file: UploadFile, folder: Path) -> Upload:
    name = re.sub(r"[^\w. -]", "_", re.split(r"[/\\]", file.filename or "")[-1])[-60:].lstrip(". ")
    path = folder / (name or _UNNAMED)
    while path.exists():
        path = Path(tempfile.mkdtemp(dir=folder), path.name)
    with path.open("wb") as copy:
        shutil.copyfileobj(file.file, copy)
    return Upload(path)


async def _streamed(request: Request, folder: Path) -> list[Upload]:
    with (folder / _UNNAMED).open("wb") as copy:
        async for piece in request.stream():
            await run_in_threadpool(copy.write, piece)
        return [Upload(folder / _UNNAMED)] if copy.tell() else []


def _written(content: bytes, folder: Path) -> list[Upload]:
    if content:
        (folder / _UNNAMED).write_bytes(content)
    return [Upload(folder / _UNNAMED)] if content else []


Uploads = Annotated[list[Upload], Depends(_received)]
