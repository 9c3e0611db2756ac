"""The values that messages gave, each with its label, and the outputs that were made without them."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from context_time_machine.analysis.language.lexicon import CURRENCY_SIGNS
from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext, GivenMessage
from context_time_machine.analysis.suspects.missing.gaps import Applies, ContextGap
from context_time_machine.analysis.suspects.missing.limits import limits_in
from context_time_machine.analysis.suspects.missing.model_outputs import ModelOutput
from context_time_machine.analysis.suspects.missing.word_keys import Keys, keys_in, sentences_in
from context_time_machine.common.wording import squeeze

# A `phrase` is all that follows "my address is", or the name in "at the Eastgate branch".
_Kind = Literal["id", "number", "name", "phrase"]
_KINDS: tuple[_Kind, ...] = ("id", "number", "name")

_ID = r"(?=[\w./:@+-]{0,80}?[\d@])(?a:[\w+][\w./:@+-]*\w|\d)"
_IN_PROSE = re.compile(rf"(?<![\w./:@+-]){_ID}|(?<=[a-z:] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_IN_RESULT = re.compile(rf"[:=] ?\\*[\"']?({_ID})")
_FIELD_NAME = re.compile(r"(\w+(?: \w+)?)\\*[\"']?$")
_STATED = re.compile(rf"(?:\b(?:is|are|ist|es|est|é)|[:=]) *[{CURRENCY_SIGNS}#]?$")
_OWN_STATEMENT = re.compile(
    r"(?i:\b(?:my|our|the new|the correct) ((?:\w+ ){1,3}?)"
    r"(?:is|are|has changed to|should be) (?:now |actually )?)"
    r"(?=[\w.+-]{0,64}[A-Z\d@])(.{2,80}?)(?:[;(]|,? (?:and|but|not|so|now|please)\b|[.!]?$)"
)
_CHOICE = re.compile(r"\b(?:at|in|to|from|on|use|with) the ((?:[A-Z][a-z]+ ){1,3})([a-z]{3,20})\b")
_UPDATE = re.compile(r"\b(?:now|new|changed|moved|actually|correct\w*|instead)\b", re.IGNORECASE)
_QUESTION = re.compile(
    r"(?:^\W*|, and |\bknow )(?:what|which|where|who|how (?:many|much))\b(?=.*\?$)"
    r"|\b(?:could you|can you|would you|please)(?: \w+)? (?:provide|tell|give|share|send|remind)\b"
    r"|\b(?:need|have|get) your\b(?=.*\?$)|\bI(?:'ll)? need your\b",
    re.IGNORECASE,
)
_UNSPECIFIC = keys_in("id number name code value new")
_MOST_VALUES, _LONGEST_READ, _LABEL_WORDS = 30, 4000, 4


class _Value(NamedTuple):
    text: str
    kind: _Kind
    label: Keys
    quote: str
    # The text says that this is what the label is, and does not merely have the two side by side.
    is_stated: bool
    given: GivenMessage


class MissingValues:
    def __init__(self) -> None:
        # By a word of the label. None once it has had two values, since either may be meant, or was reported.
        self._by_label: dict[tuple[str, _Kind], _Value | None] = {}
        self._texts: set[str] = set()
        self._user_messages: deque[GivenMessage] = deque(maxlen=_MOST_VALUES)

    def add(self, given: GivenMessage) -> None:
        for value in _ids_in_result(given) if given.source == "result" else _values_in_prose(given):
            self._texts.add(value.text)
            for key in value.label - _UNSPECIFIC or value.label:
                known = self._by_label.get((key, value.kind), value)
                self._by_label[key, value.kind] = value if known and known.text == value.text else None
        if given.source == "user":
            self._user_messages.append(given)
            for value in _statements(given):
                self._by_label |= {(key, value.kind): value for key in value.label}

    def gap_at(self, output: ModelOutput, current: CurrentContext, applies: Applies) -> ContextGap | None:
        found = chain(self._guesses(output, current), self._rivals(output, current), self._questions(output))
        for value, weight, clause in found if self._by_label else ():
            if applies(value.given, None) and not _is_still_given(value, current):
                self._by_label |= {(key, value.kind): None for key in value.label}
                return ContextGap(
                    "fact", output, value.given, value.quote, weight, clause, [output.evidence(value.label)]
                )
        return None

    def _labelled(self, label: Keys, kind: _Kind) -> Iterator[_Value]:
        return filter(None, (self._by_label.get((key, kind)) for key in sorted(label)))

    def _guesses(self, output: ModelOutput, current: CurrentContext) -> Iterator[tuple[_Value, float, str]]:
        for name, label, passed in output.arguments if current.is_all_readable else ():
            if (kind := _kind_of(text := str(passed))) is None or text in self._texts:
                continue
            for value in self._labelled(label - _UNSPECIFIC or label | output.name, kind):
                # Any number within a limit will do.
                if kind == "number" and any(limits_in(value.quote)):
                    continue
                is_same_field = value.given.source != "result" or value.label == label
                if (
                    is_same_field
                    and not keys_in(value.text) <= output.keys
                    and not _is_in_context(text, current)
                ):
                    clause = (
                        f"has {squeeze(name, 30)} {squeeze(text, 40)}, which is not in its context, "
                        f"in place of the {squeeze(value.text, 40)} in"
                    )
                    yield value, 0.65 if kind == "id" else 0.55 if value.is_stated else 0.4, clause

    def _rivals(self, output: ModelOutput, current: CurrentContext) -> Iterator[tuple[_Value, float, str]]:
        """A change has another value than the user stated, such as an older one from a record."""
        for name, label, passed in output.arguments:
            for value in self._labelled(label - _UNSPECIFIC, "phrase"):
                keys, stated = keys_in(str(passed)), keys_in(value.text)
                is_same_field = value.label - _UNSPECIFIC <= label | output.name
                if not (is_same_field and output.changes) or keys <= stated or stated <= output.keys:
                    continue
                said = chain(islice(current.with_all(keys), _MOST_VALUES), self._user_messages)
                later = (each for each in said if each.source == "user" and each.step > value.given.step)
                if not any(keys <= keys_in(each.message.content[:_LONGEST_READ]) for each in later):
                    own, lost = squeeze(str(passed), 40), squeeze(value.text, 40)
                    clause = f"has {squeeze(name, 30)} {own} in place of the {lost} in"
                    yield value, 0.6 if _UPDATE.search(value.quote) or not value.is_stated else 0.4, clause

    def _questions(self, output: ModelOutput) -> Iterator[tuple[_Value, float, str]]:
        passed = (each.value for each in output.arguments if isinstance(each.value, str))
        texts = [text for text in passed if text.endswith("?")] if output.action else [output.text]
        for sentence in (sentence.text for text in texts for sentence in sentences_in(text)):
            asked = keys_in(sentence[found.start() :]) if (found := _QUESTION.search(sentence)) else None
            for value in (value for kind in _KINDS for value in self._labelled(asked, kind)) if asked else ():
                is_result = value.given.source == "result"
                wanted = value.label if is_result else value.label - _UNSPECIFIC
                is_named = asked and wanted and len(wanted & asked) >= len(wanted) / (1 if is_result else 2)
                if is_named and (value.is_stated or value.kind == "id"):
                    yield value, 0.45 if is_result else 0.55, "asks for what was given in"


def _kind_of(text: str) -> _Kind | None:
    if re.fullmatch(r"-?\d{1,4}(?:[.,]\d+)*", text):
        return "number"
    if len(text) <= 80 and re.fullmatch(_ID, text):
        return "id"
    return "name" if re.fullmatch(r"[A-Z][a-z]+(?: [A-Z][a-z]+){0,3}", text) else None


def _values_in_prose(given: GivenMessage) -> Iterator[_Value]:
    for sentence in sentences_in(given.message.content[:_LONGEST_READ]):
        text, done = sentence.text, 0
        if text.endswith("?") or rule_words.BAN.search(text):
            continue
        for match in islice(_IN_PROSE.finditer(text), _MOST_VALUES):
            lead, done = re.split(r"[,;(]| and ", text[done : match.start()])[-1], match.end()
            words, is_stated = lead.split()[-_LABEL_WORDS:], bool(_STATED.search(lead))
            if (kind := _kind_of(match[0])) == "number":
                words += text[done:].split()[:1]
            keys = keys_in(" ".join(words + ["email"] * ("@" in match[0])))
            if kind and keys:
                yield _Value(
                    match[0], kind, keys - rule_words.GENERAL or keys, sentence.quote, is_stated, given
                )


def _statements(given: GivenMessage) -> Iterator[_Value]:
    for sentence in sentences_in(given.message.content[:_LONGEST_READ]):
        if sentence.text.endswith("?"):
            continue
        for label, text in _OWN_STATEMENT.findall(sentence.text):
            yield _Value(text, "phrase", keys_in(label), sentence.quote, True, given)
        for text, label in (
            () if rule_words.NEGATION.search(sentence.text) else _CHOICE.findall(sentence.text)
        ):
            yield _Value(text.strip(), "phrase", keys_in(label), sentence.quote, False, given)


def _ids_in_result(given: GivenMessage) -> Iterator[_Value]:
    text = given.message.content
    for match in islice(_IN_RESULT.finditer(text, 0, _LONGEST_READ), _MOST_VALUES):
        if _kind_of(match[1]) == "id" and (
            name := _FIELD_NAME.search(text, max(0, match.start() - 40), match.start())
        ):
            yield _Value(match[1], "id", keys_in(name[1]), text[name.start() : match.end()], True, given)


def _is_still_given(value: _Value, current: CurrentContext) -> bool:
    """A result that lists the options does not say which of them the user chose."""
    if value.kind == "phrase" and not value.is_stated and (keys := keys_in(value.text)):
        return any(given.source != "result" for given in current.with_all(keys))
    return _is_in_context(value.text, current)


def _is_in_context(value: str, current: CurrentContext) -> bool:
    """A date is mostly written otherwise than it was said, so its day is enough."""
    date, keys = re.match(r"\d{4}-\d\d-0?(\d\d?)", value), keys_in(value)
    if not keys or current.has_all(keys) or (date and current.has_all({date[1]})):
        return True
    return any(value in tool.text for tool in current.tools)
