"""Whether a passage has a claim's numbers, ids, dates and names, and has them in the same roles."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from context_time_machine.analysis.language.statement import Conflict, Statement
from context_time_machine.analysis.language.terms import CONTENT, VALUES, Term, keys_of, stem

_ITEM = re.compile(r".+?(?:[,;.] +(?:(?:and|or) )?| (?:and|or) |\n|\Z)")
_NUMBER_FIELD = re.compile(r'"([^"\n]{1,60})": *"?\$?(\d+(?:\.\d+)?)"?(?=\s*(?:[,}]|\Z))')
_LOOSE_END = re.compile(r"(?:,? (?:and|or)|,) (?=[A-Z]|\s*\Z)")

# How many terms on each side of a value say what it is the value of.
_REACH = 4
_DIRECTIONS = ("from", "to")
_ROUTE = {stem("origin"): "from", stem("destination"): "to"}
# On the scale of `_Slot.fit`, where one neighbour in the very same place gives 1.
_SAME_ROLE, _SAME_WORDS = 0.7, 1.5
# A claim with more values than this, such as a whole tool result, only needs them all to be there.
_MOST_WEIGHED = 30


class ListedValue(NamedTuple):
    text: str
    before: list[str]
    number: Term
    after: list[str]

    @property
    def amount(self) -> str:
        return self.number.key if self.number.kind == "number" else self.number.implies[0]


class ChosenValue(NamedTuple):
    item: ListedValue
    # The passage without the items that could be taken for this one.
    text: str


def choose_item(claim: Statement, value: Term, text: str) -> ChosenValue | None:
    """In a list such as "2 bags in basic economy, 3 bags in economy", the item that a claim speaks of.

    None unless `value` is in such a list, and one item fits the claim's words better than the others.
    """
    if value.kind != "number" or '":' in text:
        return None
    items = [item for item in map(_item, _ITEM.findall(text)) if item and item.number.unit == value.unit]
    counted = {word for item in items if item.amount == value.key for word in item.after} & claim.keys
    alike = [item for item in items if counted.intersection(item.after)]
    if len({item.amount for item in alike}) < 2:
        return None
    # The first item also has the words that lead in to them all, which are no part of it.
    lead = min(len(item.before) for item in alike)
    words = [{*item.before[len(item.before) - lead :], *item.after} for item in alike]
    fits = [(len(own & claim.keys), -len(own - claim.keys)) for own in words]
    best = [item for item, fit in zip(alike, fits, strict=True) if fit == max(fits)]
    if len({item.amount for item in best}) > 1:
        return None
    for item in alike:
        if item not in best:
            lead_in = item.text.partition(item.number.text)[0] if len(item.before) > lead else ""
            text = text.replace(item.text, lead_in, 1)
    return ChosenValue(best[0], _LOOSE_END.sub(". ", text).strip())


def named_field(claim: Statement, value: Term, text: str) -> Term | None:
    """The number of a field that the claim names in full, where that of `value` fits less well."""
    fields = [
        (Statement(name).keys, Statement(number).terms[0]) for name, number in _NUMBER_FIELD.findall(text)
    ]
    own = max((len(name & claim.keys) for name, number in fields if number.key == value.key), default=None)
    rivals = (
        number
        for name, number in fields
        if own is not None and name <= claim.keys and len(name) > own and number.key not in claim.keys
    )
    return next(rivals, None)


def _item(text: str) -> ListedValue | None:
    terms = [term for term in Statement(text).terms if term.kind in CONTENT]
    keys, places = [term.key for term in terms], [at for at, term in enumerate(terms) if term.may_be_number]
    return (
        ListedValue(text, keys[: places[0]], terms[places[0]], keys[places[0] + 1 :])
        if len(places) == 1
        else None
    )


def value_conflict(
    claim: Statement, passage: Statement, around: Statement, excused: frozenset[str]
) -> Conflict | None:
    """`around` is the passage with its surroundings. `excused` are names that a pronoun stands for."""
    refilled, others = (
        [dispute for dispute in found if regrouped(dispute[0], passage.text) == passage.text]
        for found in (_refilled_values(claim, around), _disputed_values(claim, passage, around, excused))
    )
    disputes = [*refilled, *others]
    if not disputes:
        return None
    value, rival = max(refilled or disputes, key=lambda pair: (pair[1] is not None, pair[0].kind != "name"))
    is_alone = all(other.key == value.key for other, _ in disputes)
    kind: Literal["value", "unsaid"] = "value" if rival else "unsaid"
    # A name or an amount has forms that we do not read, such as "a quarter", and the model may.
    is_certain = bool(refilled) or (rival is None and value.kind not in ("name", "number"))
    texts = [
        term and (_with_unit(term) if rival and rival.key == value.key else term.text)
        for term in (value, rival)
    ]
    return Conflict(kind, texts[0], texts[1], value.key, is_alone, is_certain)


def regrouped(value: Term, text: str) -> str:
    """With `value` in bare digits, since much of the world writes 1,200 as 1 200 or 1.200."""
    if value.kind != "number" or not value.key.isdecimal() or not 3 < len(value.key) < 16:
        return text
    grouped = f"{int(value.key):,}".replace(",", "[ .'\u00a0\u202f]")
    return re.sub(rf"(?<![\d.,]){grouped}(?!\d)", value.key, text)


def _with_unit(term: Term) -> str:
    return f"{term.text}%" if term.unit == "%" else term.unit + term.text


def _disputed_values(
    claim: Statement, passage: Statement, around: Statement, excused: frozenset[str]
) -> Iterator[tuple[Term, Term | None]]:
    """Each value that the passage does not bear out, with the one that stands in its place, if any does."""
    claimed, near, far = _spine(claim), _spine(passage), _spine(around)
    values = [(at, term) for at, term in enumerate(claimed) if term.kind in VALUES]
    if len(values) > _MOST_WEIGHED:
        yield from ((term, None) for _, term in values if term.key not in around.keys)
        return
    for at, value in values:
        if choice := choose_item(claim, value, passage.text):
            if choice.item.amount != value.key:
                yield value, choice.item.number
            continue
        if field := named_field(claim, value, passage.text):
            yield value, field
            continue
        # Other names stand all over a text, while another number beside the same words is a sign,
        # unless a sentence of prose has the value itself.
        is_settled = value.kind == "name" or (value.key in passage.keys and '":' not in passage.text)
        own, fit, rival, has_its_label = _comparison_run(
            claimed, at, claim.keys, far, near if is_settled else far
        )
        if value.key in excused:
            if fit >= (own or 0) + _SAME_WORDS:
                yield value, rival
        elif own is not None:
            if fit >= (own + 1 if own >= _SAME_ROLE else max(_SAME_ROLE, own + 0.4)):
                yield value, rival
        elif value.key in ("0", "1"):
            # "A" or "no" may stand for these.
            if fit >= _SAME_ROLE:
                yield value, rival
            elif not keys_of(claimed[at + 1 : at + 2]) <= passage.keys:
                yield value, None
        elif value.kind == "name":
            if fit >= (0.1 if at else 0.3):
                yield value, rival
            elif at and not passage.has_pronoun:
                yield value, None
        elif value.kind == "id":
            is_alike = rival and rival.key[:2] == value.key[:2]
            yield value, rival if is_alike or has_its_label or fit >= 2 * _SAME_WORDS else None
        else:
            yield value, rival if fit or rival in near else None


class _Contest(NamedTuple):
    """How well a value fits its role where the text has it, if it does, and how well its best rival does."""

    own: float | None
    fit: float
    rival: Term | None
    has_its_label: bool


def _comparison_run(
    claimed: list[Term], at: int, keys: set[str], text: list[Term], others: list[Term]
) -> _Contest:
    value, slot = claimed[at], _Slot(claimed, at)
    places = [place for place, term in enumerate(text) if _is_same(value, term)]
    # Where an id is present, only one with the same label competes with it.
    labels = {_label(text, place) for place in places} if value.kind == "id" else None
    fits = {
        place: slot.fit(others, place) - 0.5 * (term.key in keys)
        for place, term in enumerate(others)
        if _are_rivals(value, term)
        and not _is_same(value, term)
        and (places or term.key not in keys)
        and (not labels or _label(others, place) in labels)
    }
    own = max((slot.fit(text, place) for place in places), default=None)
    if not fits:
        return _Contest(own, 0, None, False)
    best = max(fits, key=fits.__getitem__)
    return _Contest(own, fits[best], others[best], _label(others, best) == _label(claimed, at))


def _refilled_values(claim: Statement, text: Statement) -> Iterator[tuple[Term, Term]]:
    """Where the text has the claim word for word, but never with the claim's own values."""
    ours, theirs = claim.wording, text.wording
    form, forms = (
        [term.kind if term.kind in VALUES else term.key for term in terms] for terms in (ours, theirs)
    )
    if all(term.kind != "word" for term in ours):
        return
    copies = [
        theirs[at : at + len(form)]
        for at in range(len(forms))
        if forms[at] == form[0] and forms[at : at + len(form)] == form
    ]
    changes = [[pair for pair in zip(ours, copy, strict=True) if not _is_same(*pair)] for copy in copies]
    yield from min(changes, key=len, default=[])


def _label(terms: list[Term], at: int) -> tuple[str, ...]:
    """The word before a value, looking past "id" and "number"."""
    before = [term.key for term in terms[max(0, at - 2) : at]]
    return tuple(before[:-1] if before[-1:] in (["id"], ["number"]) else before[-1:])


def _spine(statement: Statement) -> list[Term]:
    """The terms that can say what a value is the value of."""
    return [
        Term("function", _ROUTE[term.key], term.text) if term.key in _ROUTE else term
        for term in statement.terms
        if term.kind in CONTENT or term.key in (*_DIRECTIONS, "i") or term.may_be_number
    ]


def _is_same(value: Term, other: Term) -> bool:
    if value.unit and other.unit and value.unit != other.unit:
        return False
    if not value.implies or value.kind in ("id", "number"):
        return other.answers_for(value.key)
    return any(map(other.answers_for, [value.key, *filter(str.isdigit, value.implies)]))


def _are_rivals(value: Term, other: Term) -> bool:
    are_codes = value.text.isupper() and other.text.isupper() and {value.kind, other.kind} == {"id", "name"}
    # TX may be Texas, and JFK New York.
    may_abbreviate = value.kind == "name" and value.text.isupper() != other.text.isupper()
    return are_codes or (other.kind == value.kind and not may_abbreviate)


class _Slot:
    """The place of a value in a claim, known by the terms around it."""

    def __init__(self, terms: list[Term], at: int) -> None:
        self._neighbours = [(place - at, terms[place].key) for place in _around(terms, at)]

    def fit(self, terms: list[Term], at: int) -> float:
        """A neighbour counts for more the nearer it is in both, and most if it is in the very same place."""
        fit = 0.0
        for offset, key in self._neighbours:
            if 0 <= at + offset < len(terms) and terms[at + offset].key == key:
                fit += abs(offset) ** -0.5
            elif key not in _DIRECTIONS:
                distances = [abs(place - at) for place in _around(terms, at) if terms[place].answers_for(key)]
                fit += _SAME_ROLE * max(abs(offset), min(distances)) ** -0.5 if distances else 0
        return fit


def _around(terms: list[Term], at: int) -> list[int]:
    return [place for place in range(max(0, at - _REACH), min(len(terms), at + _REACH + 1)) if place != at]
