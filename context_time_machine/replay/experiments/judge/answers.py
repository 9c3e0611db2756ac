"""Read a judge's answer as models write it: after some thinking, in a fence, or amid prose."""

import json
import re
from collections.abc import Iterator

from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.common.jsonio import Json
from context_time_machine.replay.experiments.judge.framing import MARGIN, framed

_THINKING = re.compile(r"\A\s*<(think\w*)>.*?(?:</\1>|\Z)|\A.*?^</think>", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r'\{\s*"')
# Strings are matched so that they stay as they are.
_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[}\]])', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)
_VERDICTS = {"yes": True, "pass": True, "true": True, "no": False, "fail": False, "false": False}
_BARE_VERDICT = re.compile(r"[\s*`]*(?:verdict[\s*:]+)?(\w+)[\s*`.!]*", re.IGNORECASE)


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text).strip()


def objects_in(text: str) -> Iterator[Json]:
    """The outermost JSON objects that can be read, with their keys in lower case."""
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            found, position = _object_at(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
        else:
            yield {name.lower(): value for name, value in found.items()}


def own_objects(answer: str, question: str) -> list[Json]:
    """A weak model may only repeat recorded text, which must not pass for its answer."""
    recorded = question.replace(f"\n{MARGIN}", "\n")
    repeated = [*objects_in(recorded), *objects_in(Unescaped(recorded).text)]
    return [found for found in objects_in(answer) if found not in repeated]


def verdict_in(answer: str, question: str) -> bool | None:
    """None unless it gives one verdict of its own."""
    words = [str(found["verdict"]) for found in own_objects(answer, question) if "verdict" in found]
    if (bare := _BARE_VERDICT.fullmatch(answer)) and framed(answer) not in question.splitlines():
        words.append(bare[1])
    verdicts = {_VERDICTS.get(word.strip().lower()) for word in words}
    return verdicts.pop() if len(verdicts) == 1 else None


def _object_at(text: str, start: int) -> tuple[Json, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        if not text.startswith((",", "}", "]"), error.pos):
            raise
    found, size = _DECODER.raw_decode(_LAST_COMMA.sub(lambda match: match[1] or " ", text[start:]))
    return found, start + size
