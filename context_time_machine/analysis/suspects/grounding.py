"""Pick out the exact values in a call or a reply, and tell which of them the agent had never been given."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from context_time_machine.analysis.actions.arguments import (
    FILE_FIELDS,
    field_name,
    is_tracking_field,
    values_in,
)
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.actions.origins import origins_of
from context_time_machine.analysis.actions.verbs import name_creates, name_destroys
from context_time_machine.analysis.language.lexicon import CURRENCY_SIGNS
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.suspects.arithmetic import Arithmetic
from context_time_machine.analysis.suspects.phrases import LONGEST
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.providers.neutral import Role

_MOST_VALUES, _LONGEST_VALUE, _MESSAGES_BACK = 30, 200, 30
_VALUE = re.compile(
    r"(?<![\w.,:/@+\\-])(?<!\d )(?:(?P<link>https?://[^\s<>\"')\]*`]{1,200}(?<![.,;:]))"
    r"|(?P<email>[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,4})"
    r"|(?P<date>\d{4}-\d\d-\d\d)(?:T[\d:.+Z-]{1,20})?"
    r"|(?P<version>v\d{1,4}\.\d{1,4}\.\d{1,4})"
    r"|(?P<number>\d{1,7},\d\d(?= ?(?:[€£$]|EUR|Euro))"
    r"|(?:\d{1,3}(?:,\d{3}){1,4}|\d{2,7})(?:\.\d{1,12})?|\d\.\d{1,12})"
    # Not a number with a unit, a range or a period.
    r"|(?P<id>(?!\d{1,6}-?[a-z]{1,10}\b|\d{1,4}-[\dQW])"
    r"(?=(?:[A-Za-z_-]{0,30}\d){3}|(?=[A-Z]{0,9}\d)[A-Z\d]{6})[A-Za-z\d][\w-]{3,64})"
    r")(?![\w/-]|[.,:]\d)",
    re.ASCII,
)
_EMPHASIS = re.compile(r"\*\*\"?(?P<name>[^\W\d_][^*\n:\"]{1,40})\"?\*\*(?!:)")
_NAME = re.compile(r"[A-Z\d][\w.'-]*(?:,? [A-Z\d][\w.'-]*){0,4}")
_NOT_A_CLAIM = re.compile(r"```[a-z]+\n(?s:.*?)(?:```|\Z)|^ {0,8}\d\d[.)] ", re.MULTILINE)
_CALLED_AN_ID = re.compile(
    r"(?:#|\b(?:id|number|code|ref(?:erence)?|order|ticket|booking|confirmation)\b[\W]{1,5}(?:is\W{1,5})?)\Z",
    re.I,
)
_UNIT = re.compile(r" ([a-z]{3,20})\b")
_OWN_REQUEST_ID = re.compile(r"(?:client.?)?request.?(?:id|token)|client.?token", re.IGNORECASE)
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_EPOCH = re.compile(r"1[4-9]\d{8}(?:\d{3})?")
_CURRENCIES = frozenset(CURRENCY_SIGNS)
_MONEY = frozenset({"amount", "price", "total", "cost", "fee", "balance"})
# The model is meant to choose what goes in arguments with these names.
_CHOSEN = re.compile(
    "title|subject|slug|labels?|tags?|branch|nonce|password|colou?r|pattern|query|q|regex|glob|format"
    "|model|version|command|cmd|code|content|text|body|message|description|summary|reason|notes?|comment|string"
    "|str|expression|limit|offset|timeout|max|ms|seconds|minutes|duration|lines?|range|size|width|height|port"
    "|page|x|y|coordinate|lat|lon|lng|latitude|longitude|file|filename|path|status|type|encoding|algorithm"
)


@dataclass(frozen=True)
class ExactValue:
    text: str
    # link, email, date, version, number, id, path or name.
    form: str
    # A model can hardly know it without being told, as with an id or a sum of money.
    is_specific: bool
    # Where it is in the reply's text.
    start: int = field(default=0, compare=False)
    # The word after a number in a reply, which may say what it counts.
    unit: str = field(default="", compare=False)


def passed_by(action: ToolAction) -> list[ExactValue]:
    """Whole arguments only, so nothing in code or prose. To read, a model may choose all but an id."""
    found = (_as_argument(path, given, action) for path, given in values_in(action.arguments))
    return [
        value
        for value in list(dict.fromkeys(filter(None, found)))[:_MOST_VALUES]
        if not action.is_thought
        and (
            value.form in ("id", "email") or action.effect.changes or (value.form == "link" and action.failed)
        )
    ]


def _as_argument(path: str, given: object, action: ToolAction) -> ExactValue | None:
    text, words = str(given).lstrip("#$+-"), words_in_name(field_name(path))
    if isinstance(given, bool | None) or not words or not 1 < len(text) <= _LONGEST_VALUE:
        return None
    match = _VALUE.fullmatch(text)
    if match and match["version"]:
        return None if name_creates(action.name) else ExactValue(text, "version", True)
    if words[-1] in FILE_FIELDS and _needs_existing_file(action):
        return ExactValue(text, "path", True)
    if _CHOSEN.fullmatch(words[-1]) or is_tracking_field(path) or _names_the_call(path, text, action):
        return None
    if words[-1] in ("id", "ids"):
        # A plain word, such as "primary", is often a constant of the API.
        return None if text.isalpha() or " " in text else ExactValue(text, "id", len(text) > 2)
    if _EPOCH.fullmatch(text):
        return None
    if not match or not (form := match.lastgroup):
        return ExactValue(text, "name", False) if _NAME.fullmatch(text) else None
    if form == "number":
        return ExactValue(text, form, len(text.partition(".")[0]) > 2 or not _MONEY.isdisjoint(words))
    return ExactValue(match[form], form, form in ("id", "email"))


def _names_the_call(path: str, text: str, action: ToolAction) -> bool:
    """A caller makes up a request id, unless a request is what the call is about."""
    if not (_OWN_REQUEST_ID.fullmatch(path) and _UUID.fullmatch(text)) or action.failed:
        return False
    return len(action.arguments) > 1 and "request" not in words_in_name(action.name)


def _needs_existing_file(action: ToolAction) -> bool:
    replaced = (value for path, value in values_in(action.arguments) if "old" in words_in_name(path))
    return bool(name_destroys(action.name)) or any(replaced)


def stated_in(text: str) -> list[ExactValue]:
    """Outside code: ids, numbers, dates, addresses, and what the reply puts in bold."""
    prose = _NOT_A_CLAIM.sub(lambda match: " " * len(match[0]), text[:LONGEST])
    found: dict[str, ExactValue] = {}
    for match in (*_VALUE.finditer(prose), *_EMPHASIS.finditer(prose)):
        form = match.lastgroup or ""
        said, start, end = match[form], *match.span(form)
        before = prose[max(0, start - 30) : start]
        digits = re.sub(r"\D", "", said).strip("0")
        is_money = form == "number" and not _CURRENCIES.isdisjoint(before[-1:] + prose[end : end + 2])
        is_code = form in ("id", "number") and len(said) > 3 and bool(_CALLED_AN_ID.search(before))
        is_specific = (
            form in ("email", "version")
            or is_money
            or is_code
            or (form in ("id", "number") and len(digits) > 4)
        )
        unit = _UNIT.match(prose, end) if form == "number" else None
        found.setdefault(said, ExactValue(said, form, is_specific, start, unit[1] if unit else ""))
    return list(found.values())[:_MOST_VALUES]


class Grounds:
    """What a step's agent had been given, or had said itself, before the step's reply."""

    def __init__(self, run: RunView, step: StepView) -> None:
        self._run, self._step = run, step
        # The log lacks the system prompt or the tools' definitions, which may hold a value.
        self.lacks_prompt = False

    def lacks(self, values: Iterable[ExactValue]) -> list[ExactValue]:
        """The most striking first. Nothing, if the record does not show all that the model was given."""
        return sorted(filter(self._is_new, values), key=lambda value: not self.is_striking(value))

    @property
    def unlogged(self) -> str:
        context = self._step.turn.context
        has_prompt = any(message.role is Role.SYSTEM for message in context.shared_list[:1].to_list())
        lacked = ["the system prompt"] * (not has_prompt) + ["the tools' definitions"] * (not context.tools)
        return " and ".join(lacked) or "a part of the prompt"

    def is_striking(self, value: ExactValue) -> bool:
        if value.form == "date":
            return self._was_given_swapped(value.text)
        is_specific = value.is_specific or self._was_given_count_of(value.unit)
        return is_specific and not (value.form == "number" and self._arithmetic.is_partial)

    def _was_given_count_of(self, unit: str) -> bool:
        """As a result's `"rows": 3` is for "4812 rows"."""
        return bool(unit) and any(re.search(rf'[_"]{unit}": ?\d', text[:LONGEST]) for text in self._recent)

    def _was_given_swapped(self, date: str) -> bool:
        """With its day and its month the other way round."""
        year, month, day = date.split("-")
        return any(f"{year}-{day}-{month}" in text for text in self._recent)

    def _is_new(self, value: ExactValue) -> bool:
        is_swapped = value.form == "date" and self._was_given_swapped(value.text)
        for spelling in [value.text] if is_swapped else _spellings(value):
            search = origins_of(self._run.session).find(spelling, self._step.number, own_words=True)
            if not search.is_in_no_message:
                return False
            self.lacks_prompt = search.lacks_only_prompt
        if self._is_within_another(value):
            return False
        if value.form != "number":
            return True
        number = _with_decimal_point(value.text)
        return not self._arithmetic.gives(float(number), len(number.partition(".")[2]))

    def _is_within_another(self, value: ExactValue) -> bool:
        """As a card's last digits are, or a phone number with other punctuation."""
        digits = re.sub(r"\D", "", value.text)[-7:]
        spaced = re.compile(r"[ ().-]{0,2}".join(digits)) if len(digits) == 7 else None
        return any(
            (len(value.text) > 3 and value.text in text) or (spaced and spaced.search(text, 0, LONGEST))
            for text in self._recent
        )

    @cached_property
    def _recent(self) -> list[str]:
        """The newest first, and then the first message, which often holds the rules."""
        messages = self._step.turn.context.sent_shared_list
        recent = [*messages[:1].to_list(), *messages[1:][-_MESSAGES_BACK:].to_list()]
        return [message.content for message in reversed(recent)]

    @cached_property
    def _arithmetic(self) -> Arithmetic:
        arithmetic = Arithmetic(self._recent)
        arithmetic.is_partial |= len(self._step.turn.context.shared_list) > _MESSAGES_BACK + 1
        return arithmetic


def _with_decimal_point(number: str) -> str:
    return re.sub(r",(?=\d\d$)", ".", number).replace(",", "")


def _spellings(value: ExactValue) -> Iterator[str]:
    yield value.text
    if value.form == "id":
        # As when "order 12345" is written ORD-12345, or AB-12 is written AB12.
        yield re.sub(r"[\W_]", "", value.text) or value.text
        yield re.sub(r"(?<=[^\W\d])(?=\d)", " ", value.text)
        yield from sorted(re.findall(r"\d{3,}", value.text), key=len)[-1:]
    elif value.form == "number":
        yield _with_decimal_point(value.text)
    elif value.form == "version":
        yield value.text.removeprefix("v")
    elif value.form == "path":
        yield re.split(r"[/\\]", value.text.rstrip("/\\"))[-1]
    elif value.form == "date":
        year, month, day = value.text.split("-")
        for one, other in ((month, day), (month.lstrip("0"), day.lstrip("0"))):
            yield from (f"{one}/{other}", f"{other}/{one}", f"{other}.{one}.{year}")
