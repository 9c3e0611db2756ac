"""Read a judge's answer as models write it: after some thinking, in a fence, or amid prose."""

import json
import re
from collections.abc import Iterator

from context_time_machine.common.jsonio import Json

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
        position = opening.end()
        rest = text[opening.start() :]
        try:
            try:
                found, size = _DECODER.raw_decode(rest)
            except ValueError:
                found, size = _DECODER.raw_decode(_LAST_COMMA.sub(lambda match: match[1] or " ", rest))
        except (ValueError, RecursionError):
            continue
        position = opening.start() + size
        yield {name.lower(): value for name, value in found.items()}


def verdict_in(answer: str, judged: str) -> bool | None:
    """None unless it gives one verdict of its own. A weak model may only repeat the `judged` text."""
    given = [found for found in objects_in(answer) if "verdict" in found]
    if given:
        repeated = list(objects_in(judged)) if "verdict" in judged.lower() else []
        words = [str(found["verdict"]) for found in given if found not in repeated]
    else:
        bare = _BARE_VERDICT.fullmatch(answer)
        words = [bare[1]] if bare and answer not in map(str.strip, judged.splitlines()) else []
    verdicts = {_VERDICTS.get(word.strip().lower()) for word in words}
    return verdicts.pop() if len(verdicts) == 1 else None
