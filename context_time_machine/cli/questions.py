"""Questions for the person at the terminal. With nobody there, there is no one to ask."""

import sys

from context_time_machine.common.wording import safe
from context_time_machine.replay.fork.answers import Ask
from context_time_machine.replay.launch.restart import Confirm, without_asking


def is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirmer(trust: bool) -> Confirm | None:
    return without_asking(trust) or (_confirm if is_attended() else None)


def tool_asker() -> Ask | None:
    return _ask_for_result if is_attended() else None


def ask_to_go_on(preamble: str = "") -> bool | None:
    """None if the input has ended."""
    answer = _read(f"{preamble}Go on? [y/N] ")
    return None if answer is None else answer.strip().lower() in ("y", "yes")


def _confirm(what: str) -> bool:
    return bool(ask_to_go_on(f"{safe(what)}\n"))


def _ask_for_result(name: str, arguments: str) -> str | None:
    call = safe(f"{name}({arguments})")
    return _read(f"The model calls {call}, which the record cannot answer.\nIts result (Ctrl-D stops): ")


def _read(prompt: str) -> str | None:
    sys.stderr.write(prompt)
    sys.stderr.flush()
    typed = sys.stdin.readline()
    if not typed:
        sys.stderr.write("\n")
    return typed.removesuffix("\n") if typed else None
