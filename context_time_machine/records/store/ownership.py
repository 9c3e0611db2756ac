"""Which files we wrote. A store may share its folders with the user's files, so a name alone is no proof."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from context_time_machine.common import jsonio
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import GIVEN_OUTCOME_FILE, METADATA_DRAFT, METADATA_FILE

RECORD_FILES = (*layout.LINE_FILES, layout.MARKS_FILE, GIVEN_OUTCOME_FILE, METADATA_DRAFT, METADATA_FILE)
# Objects lie in folders that are named by the first two digits of their ids.
OBJECT_GROUP = re.compile("[0-9a-f]{2}")

# Any one of these marks a record, so that damage to the other files does not disown it.
_MARKS = {
    METADATA_FILE: re.compile(rb'(?=.*"format_version":)(?=.*"events_bytes":)(?=.*"mask_key":)', re.DOTALL),
    layout.EVENTS_FILE: re.compile(rb'\{"type":"(request|tool_start|system_call)","time":[\d.]+,"call":\d+,'),
    layout.MESSAGES_FILE: re.compile(rb'\{"id":1,"after":0,"message":'),
}
_MARKED_BYTES = 1 << 20
_SAMPLE_LINE = re.compile(rb'\{"key":"[0-9a-f]{32}","entry":')
# How a sample cache's line begins, with zeros for its key, and how each of a record's files does.
_SAMPLE_START = b'{"key":"' + b"0" * 32 + b'","entry":'
_STARTS = {
    **dict.fromkeys(layout.LINE_FILES, b'{"id":1,'),
    layout.EVENTS_FILE: b'{"type":"',
    METADATA_FILE: b'{\n "format_version": 1,\n "id": "',
}
_OBJECT_FILE = re.compile(rf"[0-9a-f]{{38}}(\.[0-9a-f]{{8}}{re.escape(layout.OBJECT_DRAFT_SUFFIX)})?")
_SAMPLE_KEY = re.compile(rb'(?<=^\{"key":")[0-9a-f]{1,32}')


def is_record(folder: Path) -> bool:
    """Whether the folder holds a record of ours, however damaged. One that holds nothing yet is not one."""
    metadata = _start_of(folder / METADATA_FILE)
    if metadata is None and not _start_of(folder / layout.EVENTS_FILE):
        return False
    if all(os.path.isfile(folder / name) for name in layout.LINE_FILES) and (
        layout.is_made_id(folder.name) or not _starts_with_json(folder / layout.EVENTS_FILE)
    ):
        return True
    if any(mark.match(_start_of(folder / name) or b"") for name, mark in _MARKS.items()):
        return True
    return (
        layout.is_made_id(folder.name)
        and metadata is not None
        and not jsonio.is_valid(metadata)
        and all(_could_begin(_start_of(folder / name) or b"", start) for name, start in _STARTS.items())
    )


def is_unstarted(folder: Path) -> bool:
    """Whether it is a record's folder with nothing in it yet: its writer is starting, or died as it did."""
    if not layout.is_made_id(folder.name) or os.path.exists(folder / METADATA_FILE) or folder.is_symlink():
        return False
    with suppress(OSError):
        return all(
            (file.name == METADATA_DRAFT and _could_begin(_start_of(file) or b"", _STARTS[METADATA_FILE]))
            or (file.name in layout.LINE_FILES and not file.stat().st_size)
            or (file.name == layout.CONTEXTS_FOLDER and not os.listdir(file))
            for file in folder.iterdir()
        )
    return False


def is_sample_cache(path: Path, *, has_our_name: bool) -> bool:
    """Whether it has nobody else's object, and has a line of ours, or our name and only stubs of one."""
    has_entry = has_other_text = False
    if path.is_symlink() or not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        for line in file:
            if _SAMPLE_LINE.match(line):
                has_entry = True
            elif not _is_stub_of_an_entry(line):
                has_other_text = True
                value = jsonio.loads_fast(line) if jsonio.is_valid(line) else None
                if isinstance(value, dict) and value.keys() != {"key", "entry"}:
                    return False
        return has_entry or (has_our_name and not has_other_text)
    return False


def object_files(objects: Path) -> Iterator[tuple[str | None, str]]:
    """The id and the path of each object in a folder of them. A draft has no id. No link is followed."""
    for group in _scanned(objects):
        if OBJECT_GROUP.fullmatch(group.name) and group.is_dir(follow_symlinks=False):
            for file in _scanned(group.path):
                if (found := _OBJECT_FILE.fullmatch(file.name)) and file.is_file(follow_symlinks=False):
                    yield None if found[1] else group.name + file.name, file.path


def _scanned(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_stored_file(path: Path) -> bool:
    """Whether writing to this path would spoil a record or a sample cache."""
    path = Path(os.path.realpath(path))
    if layout.is_snapshot_name(f"{path.parent.name}/{path.name}"):
        return is_record(path.parent.parent)
    if path.name in RECORD_FILES:
        return is_record(path.parent)
    return is_sample_cache(path, has_our_name=False)


def _is_stub_of_an_entry(line: bytes) -> bool:
    with_zeros = _SAMPLE_KEY.sub(lambda key: b"0" * len(key[0]), line.removesuffix(b"\n"))
    return _could_begin(with_zeros, _SAMPLE_START)


def _could_begin(content: bytes, start: bytes) -> bool:
    """Whether it begins so, as far as it goes. A kill cuts a file short, and a power loss leaves zeros."""
    return start.startswith(content.rstrip(b"\0")[: len(start)])


def _starts_with_json(path: Path) -> bool:
    """Then the file is undamaged, and only a mark makes it ours."""
    return jsonio.is_valid((_start_of(path) or b"").partition(b"\n")[0])


def _start_of(path: Path) -> bytes | None:
    """None if there is no such file to read. A pipe is not opened, since that would block."""
    with suppress(OSError):
        if os.path.isfile(path):
            with path.open("rb") as file:
                return file.read(_MARKED_BYTES)
    return None
