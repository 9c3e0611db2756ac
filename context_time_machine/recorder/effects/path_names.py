"""Name this machine's folders, so that a command is known again elsewhere and a record can leave them out."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from context_time_machine.common.paths import is_in_folder

_PYTEST = re.compile(r"\{tmp\}[/\\]pytest-of-[^/\\]+[/\\]pytest-\d+(?:[/\\]popen-gw\d+)?")
_RANDOM_NAME = re.compile(r"(\{tmp\}[/\\][\w.-]*?)[a-z\d_]{8}(?=\.\w+\b|[/\\\s'\"]|$)")
_LOOPBACK_PORT = re.compile(r"(//(?:127\.0\.0\.1|localhost|\[::1\])):\d+")

# Those that cannot be asked for again.
_seen: dict[str, str] = {}
with suppress(OSError):
    _seen["{start}"] = os.getcwd()


def _places() -> dict[str, str]:
    places = {"{python}": sys.executable or "", "{prefix}": sys.prefix, "{base}": sys.base_prefix}
    with suppress(OSError):
        places["{cwd}"] = os.getcwd()
    places |= {"{start}": _seen.get("{start}", ""), "{home}": os.path.expanduser("~")}
    # Such as /usr, which is the same on any machine.
    places = {name: path for name, path in places.items() if path not in ("", "/", "/usr", "/usr/local")}
    return places | {"{tmp}": tempfile.gettempdir()}


def note_copy(real: str, copy: str) -> None:
    """While the process works in a private copy at another path, the agent may name either."""
    _seen.update(real=real, copy=copy)


def with_names(text: str) -> str:
    places, copy = list((known := _places()).items()), _seen.get("copy")
    if copy and is_in_folder(known.get("{cwd}", ""), copy):
        places.insert(0, ("{cwd}", _seen["real"] + known["{cwd}"].removeprefix(copy)))
    for name, path in sorted(places, key=lambda place: -len(place[1])):
        if path in text:
            text = re.sub(rf"(?<![\w.}}]){re.escape(path)}(?![\w-])", name, text)
    if found := _PYTEST.search(text):
        _seen["{pytest}"] = found[0]
    return _PYTEST.sub("{pytest}", text)


def with_paths(text: str) -> str:
    places = {"{pytest}": _seen.get("{pytest}", "{tmp}"), **_places()}
    for name, path in places.items():
        text = text.replace(name, path)
    return text


def steady(text: str) -> str:
    """Also without what the system picks anew on each run: a temporary name, or a local server's port."""
    return _LOOPBACK_PORT.sub(r"\1", _RANDOM_NAME.sub(r"\1*", with_names(text)))


def in_texts(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, bytes):
        return change(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {name: in_texts(change, item) for name, item in value.items()}
    return [in_texts(change, item) for item in value] if isinstance(value, list) else value
