"""Whether a program's output says that it failed. One that only mentions an error does not."""

import re
from typing import Any

from context_time_machine.analysis.actions.arguments import parse_arguments
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.providers.shapes import as_dict, as_list

_OPENING, _ENDS = 300, 20_000
_OPENS_WITH_ERROR = re.compile(
    r"[\s\"'\[<(*#❌⚠\ufe0f]*(?:tool[ _](?:use[ _]|call[ _]|execution[ _])?)?(?:"
    r"(?:error|exception|fatal|failed|failure|erreur|fehler|erro|errore|fout|ошибка)"
    r"(?!:? ?(?:none|null|false|0)\W*$| handling\b| logging\b| reporting\b| tracking\b)"
    r"(?:\s*(?:[:!\]>)]|-\s|\Z)|\s+(?:\d{3}\b|(?:in|on|at|to|while|when|with|during|code|from|al|\w+ing)\b))"
    r"|错误|失败|エラー|오류|traceback \(most recent|(?-i:[\w.]*[a-z](?:Error|Exception))[:(]"
    r"|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|(?:unable to|could not|couldn't|cannot) \w"
    r"|(?:permission|access) denied|unauthori[sz]ed\b|forbidden\b|(?:invalid|insufficient) \w"
    r"|unknown tool\b|(?:!doctype|html)\b(?s:.*?)<(?:title|h1)>[45]\d\d "
    r"|(?:(?!(?:0|no|none|nothing|zero) )\w+ ){0,2}(?:timed out|failed)(?:[.!]|:(?! ?0\b)| after| with|\Z)"
    r"|http(?:/[\d.]+)? [45]\d\d\b"
    r")",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(
    r"^[\[<]?(?:(?:the )?(?:process|command|script|program)\b[^\n`=(]{0,50}?\b)?"
    r"(?:exit|return|(?:exited|finished|failed) with)[ _]?(?:code|status)\W{1,3}?(-?\d{1,3}|\d{10})\b",
    re.IGNORECASE | re.MULTILINE,
)
# As programs print an error, and not as people speak of one.
_ERROR_LINE = re.compile(
    r"^[ #*]{0,4}(?:\w{1,20}: )?(?:Traceback \(most recent|(?:Error|ERROR)(?:[:.] | \d{3}\b)"
    r"|[\w.]{1,80}(?:Error|Exception): )[^\n]{0,100}",
    re.MULTILINE,
)
# Agents that call tools in prose give the output back as the user's words, under a label.
_OUTPUT_LABEL = re.compile(
    r"\W{0,8}(?:observation|output|stdout|stderr|(?:tool.)?result|tool.response)s?\b(?: \w+){0,3} ?[:>\]\n]",
    re.IGNORECASE,
)
_NO_ERROR = ("none", "null", "false", "0", "ok", "no error")
_FAILED_TESTS = re.compile(
    r"^[= ]*(?:Tests?:? +)?[1-9]\d* (?:failed|failing|errors? in)\b|^FAILED \(|^test result: FAILED|^FAIL$",
    re.MULTILINE,
)
_REFUSAL = re.compile(r"(declin|reject|den|refus|block)i?ed|(fail)ed", re.IGNORECASE)
_EXIT_CODE_1 = re.compile(r"(?:exit|return|with)[ _]?(?:code|status)\W{1,3}1\b", re.IGNORECASE)
_FAILED = ("error", "failed", "failure")


def says_it_failed(result: str) -> bool:
    text = result.lstrip()
    if text.startswith("{") and isinstance(fields := parse_arguments(text), dict):
        return _fields_say_failed(fields)
    if (code := exit_code_in(text)) is not None:
        return code != 0
    return bool(_OPENS_WITH_ERROR.match(text[:_OPENING]))


def says_tests_failed(output: str) -> bool:
    """By a test runner's closing count, since a pipe or a tool may hide its exit code."""
    return bool(_FAILED_TESTS.search(output[-_OPENING:]))


def says_it_was_refused(result: str, call: str) -> bool:
    """For a change. "Rejected" is no failure of a call that is meant to reject something."""
    status = as_dict(parse_arguments(result)).get("status") if result.startswith("{") else None
    found = _REFUSAL.fullmatch(status) if isinstance(status, str) else None
    return found is not None and not re.search(rf"(?<![a-z]){found[1] or found[2]}", call, re.IGNORECASE)


def has_exit_code_1(result: str) -> bool:
    return bool(_EXIT_CODE_1.search(result, 0, _OPENING))


def exit_code_in(text: str) -> int | None:
    """The one that it opens with. An HTTP status that means success counts as 0."""
    found = _EXIT_CODE.search(text, 0, _OPENING)
    return None if found is None else 0 if 200 <= int(found[1]) <= 206 else int(found[1])


def opens_with_error_line(text: str) -> bool:
    return bool(_ERROR_LINE.match(text))


def is_program_output(text: str) -> bool:
    """For a message in the user's role."""
    return exit_code_in(text) is not None or opens_with_error_line(text) or bool(_OUTPUT_LABEL.match(text))


def error_lines(text: str) -> list[re.Match[str]]:
    """Of a long text, only those near its two ends."""
    head = _ERROR_LINE.finditer(text, 0, _ENDS)
    return [*head, *_ERROR_LINE.finditer(text, max(_ENDS, len(text) - _ENDS))]


def _fields_say_failed(fields: dict[str, Any]) -> bool:
    named = {name.lower().replace("_", ""): value for name, value in fields.items()}
    if isinstance(metadata := named.get("metadata"), dict):
        named.setdefault("exitcode", metadata.get("exit_code"))
    if named.get("success") is False or named.get("ok") is False or named.get("iserror") is True:
        return True
    errors = [named.get("error"), named.get("exception"), *as_list(named.get("errors"))]
    if any(error and str(error).lower() not in _NO_ERROR for error in errors):
        return True
    if any(isinstance(code := named.get(name), int) and code for name in ("returncode", "exitcode")):
        return True
    status = named.get("statuscode", named.get("status"))
    if isinstance(status, int):
        return 400 <= status < 600
    # A record that was looked up may have a status of its own, such as a failed build's, and then has an id.
    has_id = any(words_in_name(name)[-1:] in (["id"], ["uuid"]) for name in fields)
    return isinstance(status, str) and status.lower() in (_FAILED[:1] if has_id else _FAILED)
