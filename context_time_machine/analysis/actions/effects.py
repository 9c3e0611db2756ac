"""Whether a tool call changes state, by what the record shows or else by general signs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from context_time_machine.analysis.actions import commands, verbs
from context_time_machine.analysis.actions.arguments import (
    SQL_FIELDS,
    command_line,
    fields_of,
    shell_command_in,
)
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.providers.shapes import as_dict, as_list, as_text

_FILE_WRITES = (
    *("write", "append", "remove", "rmdir", "rmtree", "mkdir", "touch"),
    *("rename", "move", "copy", "link", "symlink", "chown", "truncate", "chmod"),
)
_METHODS = {
    "GET": False,
    "HEAD": False,
    "OPTIONS": False,
    "POST": True,
    "PUT": True,
    "PATCH": True,
    "DELETE": True,
}
# A tool that only reads may still keep a log or a cache.
_HOUSEKEEPING = re.compile(r"^/dev/|\.(?:log|lock|pyc|tmp)$|cache|(?:^|/)logs?(?:/|$)", re.IGNORECASE)
# An editor views files too, whatever verb its name has.
_EDITOR = re.compile("editor|edit.?tool", re.IGNORECASE)
_PROGRESS = ("pending", "in_progress", "completed", "done", "todo", "cancelled")


@dataclass(frozen=True)
class StateChange:
    # None if it is unknown.
    changes: bool | None
    # How we know, as a clause: "judging by its name".
    reason: str
    # Only `record` and `definition` are evidence. The others are signs, and may be wrong.
    basis: Literal["record", "definition", "command", "wording"] = "wording"

    @property
    def is_recorded(self) -> bool:
        return self.basis in ("record", "definition")


def is_thought(name: str, arguments: Any) -> bool:
    """A tool in which the model thinks aloud, or keeps its own checklist."""
    if verbs.is_for_thinking(name):
        return True
    if not any(word == "plan" or word.startswith("todo") for word in words_in_name(name)):
        return False
    items = [item for value in as_dict(arguments).values() for item in as_list(value)]
    return bool(items) and all(as_dict(item).get("status") in _PROGRESS for item in items)


def state_change(
    name: str,
    arguments: Any,
    definition: Any,
    system_calls: Sequence[SystemCall],
    changed_paths: Sequence[str],
) -> StateChange:
    signs = _by_signs(name, arguments, as_dict(definition))
    if deed := next(_deeds(system_calls, changed_paths, looks_harmless=signs.changes is False), None):
        return StateChange(True, deed, "record")
    # The record does not show a change to the program's own memory, so reads settle only an open case.
    if signs.changes is None and system_calls and all(map(_only_reads, system_calls)):
        return StateChange(False, "as the record shows only reads", "record")
    return signs


def _deeds(
    calls: Sequence[SystemCall], changed_paths: Sequence[str], *, looks_harmless: bool
) -> Iterator[str]:
    """Searches are often sent by POST, and a tool that only reads may append to a journal."""
    journals = []
    for call in (call for call in calls if not call.has_failed):
        path = as_text(call.arguments.get("path"))
        if call.operation == "append" and looks_harmless:
            journals.append(path)
        elif call.operation in _FILE_WRITES and not _HOUSEKEEPING.search(call.subject):
            yield f"as the record shows `{call}`"
        elif call.operation == "http" and _METHODS.get(method := as_text(call.arguments.get("method"))):
            if method != "POST" or not looks_harmless:
                yield f"as it sent a {method} request"
        elif call.operation == "run" and _command_writes(call.arguments.get("command")):
            yield f"as it ran `{call.subject}`"
    for path in changed_paths:
        if not _HOUSEKEEPING.search(path) and not any(journal.endswith(path) for journal in journals):
            yield f"as it changed {path}"


def _only_reads(call: SystemCall) -> bool:
    if call.operation == "run":
        return _command_writes(call.arguments.get("command")) is False
    return call.operation == "read" or _METHODS.get(as_text(call.arguments.get("method"))) is False


def _by_signs(name: str, arguments: Any, definition: dict[str, Any]) -> StateChange:
    definition = as_dict(definition.get("function")) or definition
    hints = as_dict(definition.get("annotations"))
    if isinstance(is_read_only := hints.get("readOnlyHint"), bool):
        return StateChange(not is_read_only, "judging by its definition", "definition")
    if hints.get("destructiveHint") is True:
        return StateChange(True, "judging by its definition", "definition")
    if is_thought(name, arguments):
        return StateChange(False, "as it only holds the model's own notes")
    fields = as_dict(arguments)
    by_name = verbs.name_writes(name)
    if (found := _operation_writes(fields)) is not None and (by_name is None or _EDITOR.search(name)):
        return StateChange(found, "judging by its arguments")
    if by_name:
        return StateChange(True, "judging by its name")
    if program := _program_in(name, arguments):
        return program
    for found, reason in (
        (by_name, "judging by its name"),
        (verbs.description_writes(as_text(definition.get("description"))), "judging by its description"),
        (verbs.name_may_write(name), "judging by its name"),
    ):
        if found is not None:
            return StateChange(found, reason)
    return StateChange(None, "as nothing shows what it does")


def _operation_writes(fields: dict[str, Any]) -> bool | None:
    """For one tool that does many things, such as an editor or an HTTP client."""
    for key in ("method", "action", "operation", "op", "command"):
        if isinstance(word := fields.get(key), str) and re.fullmatch(r"\w{1,40}", word):
            found = _METHODS.get(word.upper(), verbs.name_writes(word))
            return verbs.name_may_write(word) if found is None and key != "command" else found
    return None


def _program_in(name: str, arguments: Any) -> StateChange | None:
    """What a command, a statement or code among the arguments does. None if there is none."""
    words = set(words_in_name(name))
    if isinstance(arguments, str):
        arguments = {"command" if words & {"bash", "shell", "terminal"} else "code": arguments}
    fields = fields_of(arguments)
    for key in fields if "sql" in words else SQL_FIELDS:
        if "search" not in words and (found := commands.sql_writes(as_text(fields.get(key)))) is not None:
            return StateChange(found, "judging by its SQL")
    if command := shell_command_in(arguments):
        found = commands.shell_writes(command)
    elif words & {"run", "exec", "execute", "execution", "python", "interpreter"} and fields.get("code"):
        found = commands.code_writes(as_text(fields["code"]))
    else:
        return None
    if found is None and verbs.name_writes(name) is False:
        return None
    reason = "as it runs a program that may do anything" if found is None else "judging by its command"
    return StateChange(found, reason, "command")


def _command_writes(command: Any) -> bool | None:
    return commands.shell_writes(command_line(command))
