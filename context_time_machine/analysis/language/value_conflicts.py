"""Whether a passage has a claim's numbers, ids, dates and names, and has them in the same roles."""

from collections.abc import Iterator

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import CONTENT, VALUES, Term

# How many terms on each side of a value say what it is the value of.
_REACH = 4
_DIRECTIONS = ("from", "to")
# On the scale of `_Slot.fit`, where one neighbour in the very same place gives 1.
_SAME_ROLE = 0.7


def disputed_values(
    claim: Statement, passage: Statement, around: Statement, excused: frozenset[str]
) -> Iterator[tuple[Term, Term | None]]:
    """Each value that the passage does not bear out, with the one that stands in its place, if any does.

    `around` may supply a value that the passage leaves out. `excused` are names that a pronoun stands for.
    """
    claimed, near, far = _spine(claim), _spine(passage), _spine(around)
    for at, value in enumerate(claimed):
        if (value.kind not in VALUES and not value.may_be_number) or value.key in excused:
            continue
        slot = _Slot(claimed, at)
        own = [slot.fit(far, place) for place, term in enumerate(far) if _is_same(value, term)]
        rivals = [
            (slot.fit(near, place) - 0.5 * (term.key in claim.keys), term)
            for place, term in enumerate(near)
            if _are_rivals(value, term) and not _is_same(value, term)
        ]
        if own:
            fit, rival = max(rivals, key=lambda each: each[0], default=(0, None))
            if fit >= max(own) + (1 if max(own) else _SAME_ROLE):
                yield value, rival
            continue
        strangers = [each for each in rivals if each[1].key not in claim.keys]
        fit, rival = max(strangers, key=lambda each: each[0], default=(0, None))
        # "First" is often no number at all, and "a" or "no" may stand for 1 or 0.
        if value.kind not in VALUES or value.key in ("0", "1"):
            if rival and fit >= _SAME_ROLE:
                yield value, rival
        elif value.kind != "name" or fit:
            yield value, rival
        elif at and passage.words.isdisjoint(lexicon.PRONOUNS):
            yield value, None


def refilled_values(claim: Statement, text: Statement) -> Iterator[tuple[Term, Term]]:
    """Where the text has the claim word for word, but never with the claim's own values."""
    ours, theirs = claim.wording, text.wording
    form, forms = (
        [term.kind if term.kind in VALUES else term.key for term in each] for each in (ours, theirs)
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


def _spine(statement: Statement) -> list[Term]:
    return [
        term
        for term in statement.terms
        if term.kind in CONTENT or term.key in _DIRECTIONS or term.may_be_number
    ]


def _is_same(value: Term, other: Term) -> bool:
    numbers = [each for each in value.implies if each.isdigit()] if value.kind not in ("id", "number") else []
    return any(map(other.answers_for, [value.key, *numbers]))


def _are_rivals(value: Term, other: Term) -> bool:
    if value.may_be_number:
        return other.may_be_number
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
