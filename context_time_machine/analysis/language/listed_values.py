"""In a list such as "2 bags in basic economy, 3 bags in economy", the item that a claim speaks of."""

import re
from typing import NamedTuple

from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import CONTENT, Term

_ITEM = re.compile(r".+?(?:[,;.] +(?:(?:and|or) )?| (?:and|or) |\n|\Z)")
_NUMBER_FIELD = re.compile(r'"([^"\n]{1,60})": *"?\$?(\d+(?:\.\d+)?)"?(?=\s*(?:[,}]|\Z))')
_LOOSE_END = re.compile(r"(?:,? (?:and|or)|,) (?=[A-Z]|\s*\Z)")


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
    """None unless `value` is in such a list, and one item fits the claim's words better than the others."""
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
