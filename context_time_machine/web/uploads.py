"""Files that a client sends. They get a folder of their own, where an importer finds nothing else."""

import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from context_time_machine.common.errors import BadInput
from context_time_machine.importers.input.compression import decompressed
from context_time_machine.importers.input.documents import PIECE_BYTES, Unreadable
from context_time_machine.importers.input.source import Upload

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
                uploads = [await run_in_threadpool(_saved, file, folder) for file in files]
        else:
            uploads = await _streamed(request, folder)
        uploads = uploads or _written((data or "").encode(errors="replace"), folder)
        if not uploads:
            raise BadInput(
                "no run was sent; give a multipart field named `file`, a JSON body, or JSON text as `data`"
            )
        await run_in_threadpool(_check_unpacked_size, uploads, request.app.state.access.max_upload_mb)
        yield uploads


def _check_unpacked_size(uploads: list[Upload], most_mb: int) -> None:
    room = int(most_mb * 1e6)
    for upload in uploads:
        # The importer words what is wrong with a damaged one.
        with suppress(Unreadable), upload.path.open("rb") as file, decompressed(file) as plain:
            while room >= 0 and (piece := plain.read(PIECE_BYTES)):
                room -= len(piece)
    if room < 0:
        raise HTTPException(
            413, f"the upload unpacks to over {most_mb:,} MB; raise --max-upload, or use `timemachine load`"
        )


def _saved(file: UploadFile, folder: Path) -> Upload:
    name = re.sub(r"[^\w. -]", "_", re.split(r"[/\\]", file.filename or "")[-1])[-60:].lstrip(". ")
    path = folder / (name or _UNNAMED)
    while path.exists():
        path = Path(tempfile.mkdtemp(dir=folder), path.name)
    with path.open("wb") as copy:
        shutil.copyfileobj(file.file, copy)
    return Upload(path, has_name=bool(name))


async def _streamed(request: Request, folder: Path) -> list[Upload]:
    with (folder / _UNNAMED).open("wb") as copy:
        async for piece in request.stream():
            await run_in_threadpool(copy.write, piece)
        return [Upload(folder / _UNNAMED, has_name=False)] if copy.tell() else []


def _written(content: bytes, folder: Path) -> list[Upload]:
    if content:
        (folder / _UNNAMED).write_bytes(content)
    return [Upload(folder / _UNNAMED, has_name=False)] if content else []


Uploads = Annotated[list[Upload], Depends(_received)]
