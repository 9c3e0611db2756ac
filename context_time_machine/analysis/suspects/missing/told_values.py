"""The values that a message gives, each with what it calls it: "my order number is A-17"."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from context_time_machine.analysis.suspects.missing import cues
from context_time_machine.analysis.suspects.missing.words import Keys, keys_in, sentences_in

ValueKind = Literal["id", "number", "name"]

_ID = r"(?=[\w./:@+-]*[\d@])(?a:[\w+][\w./:@+-]*\w|\d)"
_IN_PROSE = re.compile(rf"(?<![\w./:@+-]){_ID}|(?<=[a-z:] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_IN_RESULT = re.compile(rf"[:=] ?\\*[\"']?({_ID})")
_FIELD_NAME = re.compile(r"(\w+(?: \w+)?)\\*[\"']?$")
_STATED = re.compile(r"(?:\b(?:is|are|ist|es|est|é)|[:=]) *[$€£#]?$")
_MOST_VALUES, _LONGEST_PROSE, _LABEL_WORDS = 30, 4000, 4


class ToldValue(NamedTuple):
    value: str
    kind: ValueKind
    label: Keys
    quote: str
    # The text says that this is what the label is, and does not merely have the two side by side.
    is_stated: bool


def kind_of(value: object) -> ValueKind | None:
    text = str(value)
    if re.fullmatch(r"-?\d{1,4}(?:[.,]\d+)*", text):
        return "number"
    if len(text) <= 80 and re.fullmatch(_ID, text):
        return "id"
    return "name" if re.fullmatch(r"[A-Z][a-z]+(?: [A-Z][a-z]+){0,3}", text) else None


def values_in_prose(text: str) -> Iterator[ToldValue]:
    for sentence in sentences_in(text[:_LONGEST_PROSE]):
        done = 0
        for match in () if sentence.text.endswith("?") else islice(_IN_PROSE.finditer(sentence.text), 8):
            lead, done = re.split(r"[,;(]| and ", sentence.text[done : match.start()])[-1], match.end()
            words = lead.split()[-_LABEL_WORDS:]
            if (kind := kind_of(match[0])) == "number":
                words += sentence.text[done:].split()[:1]
            if kind and (label := keys_in(" ".join(words)) - cues.GENERAL or keys_in(" ".join(words))):
                yield ToldValue(match[0], kind, label, sentence.quote, bool(_STATED.search(lead)))


def ids_in_result(text: str) -> Iterator[ToldValue]:
    for match in islice(_IN_RESULT.finditer(text, 0, _LONGEST_PROSE), _MOST_VALUES):
        start = max(0, match.start() - 40)
        if kind_of(match[1]) == "id" and (name := _FIELD_NAME.search(text, start, match.start())):
            yield ToldValue(match[1], "id", keys_in(name[1]), text[name.start() : match.end()], True)
