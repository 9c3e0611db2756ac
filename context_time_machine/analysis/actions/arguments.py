"""The values in a call's arguments."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from context_time_machine.analysis.actions.commands import script_given_to_shell
from context_time_machine.providers.shapes import as_dict, as_list, as_text

# The arguments that hold what a shell or a database is to run.
SHELL_FIELDS = ("command", "cmd", "commands", "script")
SQL_FIELDS = ("sql", "statement", "query")
# The last word in the name of an argument that names a file.
FILE_FIELDS = ("path", "file", "filename")

_TRACKING = re.compile(r"idempotency\w*|(?:\w+_)?(?:nonce|(?:trace|correlation|span)_?id)", re.IGNORECASE)
_DEEPEST = 40
_INDEX = re.compile(r"\[\d+\]")


def parse_arguments(text: str) -> Any:
    """A call's arguments as data. Those that are not JSON, such as a patch, stay text."""
    try:
        return json.loads(text or "{}", strict=False)
    except (ValueError, RecursionError):
        return text


def values_in(arguments: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each text, number, boolean and null, with its path, such as `flights[0].date`."""
    if depth > _DEEPEST:
        return
    if isinstance(arguments, dict):
        for name, inner in arguments.items():
            yield from values_in(inner, f"{path}.{name}" if path else str(name), depth + 1)
    elif isinstance(arguments, list):
        for at, inner in enumerate(arguments):
            yield from values_in(inner, f"{path}[{at}]", depth + 1)
    else:
        yield path, arguments


def without_indexes(path: str) -> str:
    return _INDEX.sub("", path)


def field_name(path: str) -> str:
    """The last name in a path."""
    return without_indexes(path).rpartition(".")[2]


def is_tracking_field(path: str) -> bool:
    """Its value is made up for the one call, and says nothing of what the call does."""
    return bool(_TRACKING.fullmatch(field_name(path)))


def fields_of(arguments: Any) -> dict[str, Any]:
    """A provider's own shell tool has its fields inside `action`."""
    fields = as_dict(arguments)
    return as_dict(fields.get("action")) or fields


def shell_command_in(arguments: Any) -> str:
    """Empty if there is none."""
    fields = fields_of(arguments)
    name = next((name for name in SHELL_FIELDS if fields.get(name)), None)
    if name is None:
        return ""
    if name in ("command", "cmd"):
        return command_line(fields[name])
    return "\n".join(map(as_text, as_list(fields[name]) or [fields[name]]))


def command_line(command: Any) -> str:
    """For a command that is a text, or a list of words such as `["bash", "-c", "ls"]`."""
    if not isinstance(command, list):
        return as_text(command)
    words = list(map(as_text, command))
    return script_given_to_shell(words) or shlex.join(words)
