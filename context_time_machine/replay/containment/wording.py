"""What a report says of the effects that were blocked."""

import os

from context_time_machine.common.jsonio import Json
from context_time_machine.replay.containment.terms import Terms

NOT_CONTAINED = "Effects outside the workspace were allowed, so what the agent's own code did was real."
LIVE_CHILD = "A live tool started a program with no sandbox, so what that wrote was not contained."

_LISTED, _LONGEST = 10, 300
_VERBS = {
    "write": "write {}",
    "create": "create {}",
    "remove": "remove {}",
    "rename": "move {}",
    "change": "change the attributes of {}",
    "database": "write to the database {}",
    "connect": "reach {}",
    "lookup": "look up {}",
    "signal": "signal {}",
    "run": "run `{}`",
    "unknown": "do something that could not be inspected ({})",
}
_ON_FILES = ("write", "create", "remove", "rename", "change", "database")


def describe_blocked(blocked: list[Json]) -> list[str]:
    lines = [each["message"] for each in blocked]
    return lines if len(lines) <= _LISTED else [*lines[:_LISTED], f"and {len(lines) - _LISTED:,} more"]


def attempt(entry: Json) -> str:
    return f"{entry['process']} tried to {_VERBS[entry['effect']].format(entry['target'])}"


def explain(entry: Json, terms: Terms) -> str:
    when = "before the fork's step" if terms.is_fork else "in a rerun"
    cause = ", and there is no sandbox to put it in" if entry["effect"] == "run" else ""
    *fixes, last = _fixes(entry["effect"], entry["target"], terms)
    return (
        f"An effect was stopped {when}: {attempt(entry)}{cause}. To fix that, {', '.join(fixes)}, or {last}."
    )


def printable(text: str) -> str:
    """A file's name may hold any bytes, and a terminal's escapes."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:_LONGEST])
    return shown if len(text) <= _LONGEST else f"{shown}…"


def _fixes(effect: str, target: str, terms: Terms) -> list[str]:
    def option(name: str) -> str:
        return f"{name}=True" if terms.is_block else f"--{name.replace('_', '-')}"

    fixes = ["put @tm.tool on the function that does it and record again"]
    if effect == "database":
        fixes.append("use a database in memory")
    if effect in _ON_FILES and any(target.startswith(each + os.sep) for each in terms.protected):
        if terms.is_test:
            fixes.append("work in pytest's tmp_path")
        elif terms.is_block and not terms.is_fork:
            fixes.append("use `timemachine rerun` for a private copy")
        else:
            fixes.append("use a path relative to the working folder")
        fixes.append(f"pass {option('in_place')} to use the real folder")
    # Neither a Unix socket nor an unknown name can be allowed as a host.
    if effect in ("connect", "lookup") and not terms.is_fork and not {"/", "@", " "} & set(target):
        fixes.append(f"pass allow_hosts={target!r}" if terms.is_block else f"pass --allow-host {target}")
    return [*fixes, f"pass {option('allow_effects')} to let every effect happen"]
