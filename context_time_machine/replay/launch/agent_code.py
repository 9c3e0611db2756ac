"""Which of a workspace's files are the agent's own code, and so are taken as they are today."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.recorder.core.origin import is_installed
from context_time_machine.recorder.workspace.contents import as_text
from context_time_machine.records.format.event_types import StoredToolRun
from context_time_machine.records.format.reader import Record

_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|(?:\\\r?\n|[^\n;#])+)",
    re.MULTILINE,
)
_NAME = re.compile(r"[\w.]+")
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash")
_PROMPT = re.compile(r"prompt|instruction|(^|/)system[^/]*\.(txt|md)$|\.(j2|jinja2?)$", re.IGNORECASE)


def is_named_as_a_prompt(path: str) -> bool:
    return bool(_PROMPT.search(path))


def read_by_the_agent(record: Record) -> set[str]:
    """The files that it opened in its own code, or in a tool that runs again."""
    reads = [start for start in record.system_call_events() if start.operation == "read"]
    running = {None, *_entered_tools(record)} if any(read.parent for read in reads) else {None}
    return {str(read.path) for read in reads if read.parent in running}


def read_by_tools_for_themselves(record: Record) -> set[str]:
    """Such as their settings. Python files, and any that the model named in a call, are the agent's work."""
    starts = record.system_call_events()
    read = {Path(str(start.path)) for start in starts if start.operation == "read" and start.parent}
    tools = (ToolRun(record, run) for run in record.tool_runs())
    asked = " ".join(str(tool.to_dict()["arguments"]) for tool in tools) if read else ""
    return {str(path) for path in read if path.suffix != ".py" and path.name not in asked}


def _entered_tools(record: Record) -> Iterator[int | None]:
    for number, call in record.calls.items():
        yield call.start.parent
        if isinstance(call, StoredToolRun) and (call.start.live or (call.end and call.end.enter)):
            yield number


def entry_files(command: list[str], cwd: str) -> list[Path]:
    """The program, and the script or module that it is given. Any later file is the program's input."""
    found = [Path(cwd, command[0])] if command and os.path.dirname(command[0]) else []
    for word, following in pairwise([*command, ""]):
        if word == "-m" and (
            module := list(_files_of(f"{following}.__main__", [Path(cwd), Path(cwd, "src")]))
        ):
            return [*found, *module]
        if word.endswith(_SCRIPT_SUFFIXES):
            return [*found, Path(cwd, word)]
    return found


def with_imports(files: Iterable[Path], folder: str, cwd: str) -> set[str]:
    """Those of `files` that are in the workspace, and all there that today's versions of them import."""
    waiting = list(dict.fromkeys(Path(os.path.realpath(file)) for file in files))
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    roots = [*map(_import_root, waiting), *(Path(cwd, place) for place in (".", "src", *named))]
    roots = [root for root in dict.fromkeys(roots) if root.is_relative_to(folder)]
    seen = set(waiting)
    for file in waiting:
        for imported in _imported_by(file, roots) if file.suffix == ".py" else ():
            if (real := Path(os.path.realpath(imported))) not in seen and real.is_relative_to(folder):
                seen.add(real)
                waiting.append(real)
    inside = (file for file in waiting if file.is_relative_to(folder) and not is_installed(str(file)))
    return {file.relative_to(folder).as_posix() for file in inside}


def _import_root(file: Path) -> Path:
    return next((place for place in file.parents if not os.path.isfile(place / "__init__.py")), file.parent)


def _imported_by(file: Path, roots: list[Path]) -> Iterator[Path]:
    """By pattern, since a file that does not parse under this Python may under the agent's."""
    with suppress(OSError):
        for dots, package, names in _IMPORT.findall(as_text(file.read_bytes()).removeprefix("\ufeff")):
            places = list(file.parents)[len(dots) - 1 : len(dots)] if dots else [file.parent, *roots]
            for name in [*_NAME.findall(names), ""]:
                yield from _files_of(f"{package}.{name}", places)


def _files_of(module: str, roots: list[Path]) -> Iterator[Path]:
    """The module's file, and those of the packages above it."""
    for place in roots:
        for name in filter(None, module.split(".")):
            yield from filter(os.path.isfile, (place / f"{name}.py", place / name / "__init__.py"))
            if not os.path.isdir(place := place / name):
                break
