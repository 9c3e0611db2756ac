"""Whether a tool's result says that the call failed. A result that only mentions an error does not."""

import re
from typing import Any

from context_time_machine.analysis.actions.arguments import parse_arguments

_OPENING = 300
_OPENS_WITH_ERROR = re.compile(
    r"[\s\"'\[<(*#❌⚠\ufe0f]*(?:tool[ _](?:use[ _]|call[ _]|execution[ _])?)?(?:"
    r"(?:error|exception|fatal|failed|failure|erreur|fehler|erro|errore|fout|ошибка)"
    r"(?:\s*(?:[:!\]>)]|-\s|\Z)|\s+(?:\d{3}\b|(?:in|on|at|to|while|when|with|during|code|from|al|\w+ing)\b))"
    r"|错误|失败|エラー|오류|traceback \(most recent|(?-i:[\w.]*[a-z](?:Error|Exception))[:(]"
    r"|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|(?:unable to|could not|couldn't|cannot) \w"
    r"|(?:permission|access) denied|unauthori[sz]ed\b|forbidden\b|invalid \w|unknown tool\b"
    r"|(?:\w+ ){0,2}(?:timed out|failed)(?:[.:!]| after| with|\Z)|http(?:/[\d.]+)? [45]\d\d\b"
    r")",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(
    r"^(?:<returncode>|\[?(?:the )?(?:process |command |script )?"
    r"(?:exit|(?:exited|finished) with (?:\w+ )?(?:exit)?)[ _]?(?:code|status):? )(-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
_FAILED = ("error", "failed", "failure")


def says_it_failed(result: str) -> bool:
    text = result.lstrip()
    if text.startswith("{") and isinstance(fields := parse_arguments(text), dict):
        return _fields_say_failed(fields)
    if code := _EXIT_CODE.search(text[:_OPENING]):
        return code[1].strip("-0") != ""
    return bool(_OPENS_WITH_ERROR.match(text[:_OPENING]))


def _fields_say_failed(fields: dict[str, Any]) -> bool:
    named = {name.lower().replace("_", ""): value for name, value in fields.items()}
    if isinstance(metadata := named.get("metadata"), dict):
        named.setdefault("exitcode", metadata.get("exit_code"))
    if named.get("success") is False or named.get("ok") is False or named.get("iserror") is True:
        return True
    if (
        named.get("error")
        or named.get("exception")
        or (isinstance(named.get("errors"), list) and named["errors"])
    ):
        return True
    if any(isinstance(code := named.get(name), int) and code for name in ("returncode", "exitcode")):
        return True
    status = named.get("statuscode", named.get("status"))
    if isinstance(status, int):
        return 400 <= status < 600
    # A record that was looked up may have a status of its own, such as a failed build's, and then has an id.
    has_id = any(name.endswith("id") for name in named)
    return isinstance(status, str) and status.lower() in (_FAILED[:1] if has_id else _FAILED)
