"""A passage can have all of a claim's words and still not assert it: it may only ask, or intend."""

import re
from collections.abc import Iterator
from itertools import pairwise

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import CONTENT, Term, keys_of, stem

_HEADING = re.compile(r"^#+ .{1,40}$|[\w -]{1,40}:(?=\**\s)", re.MULTILINE)
# "Can you...?" is a request, and "How was Rome?" takes Rome for granted, so neither is among these.
_OPEN_QUESTION = re.compile(
    r"(?:^|(?<=[.!?:,] ))\W{0,4}(?:are|is|do|does|did|have|has|was|were|would|will|should|shall) "
    r"(?!you (?:know|please|be able|mind|believe))[^.!?\n]{0,300}\?",
    re.IGNORECASE | re.MULTILINE,
)
_ASKING = frozenset(map(stem, lexicon.ASKING))
_PASSIVE = ("was", "were", "been")
_PAST_HELPERS = (*_PASSIVE, "got", "had", "did", "went")
_NOT_YET = ("to", "once", "until", "when", "if", "after", "will")


def is_only_asked(claim: Statement, passage: Statement) -> bool:
    """An agent that has forgotten something asks for it again, in the very same words."""
    if "?" not in passage.text or "?" in claim.text or not claim.keys.isdisjoint(_ASKING):
        return False
    asserted = Statement(_OPEN_QUESTION.sub(" ", passage.text)).keys
    shared = {term.key for term in claim.content if term is not claim.terms[0]} & passage.keys
    return 2 * len(shared & asserted) < len(shared)


def only_intended(
    claim: Statement, passage: Statement, around: Statement
) -> Iterator[tuple[Term, str | None]]:
    """What only the claim says was done, with the passage's word that makes it a plan, if it has one."""
    if not claim.words.isdisjoint(lexicon.INTENTIONS) or _reports_completion(passage):
        return
    intention = next((term for term in passage.terms if term.text.lower() in lexicon.INTENTIONS), None)
    marker = intention.text if intention else _intending_heading(passage, around)
    intended = keys_of(passage.terms[passage.terms.index(intention) if intention else 0 :] if marker else [])
    done = {term.key for term in _past(passage)}
    is_told = done or not passage.words.isdisjoint(_PAST_HELPERS)
    for term in claim.terms:
        if term.text.lower() in lexicon.COMPLETIONS and not (done & claim.keys if marker else is_told):
            yield term, marker
    yield from ((term, marker) for term in _past(claim) if term.key in intended - done)


def _reports_completion(passage: Statement) -> bool:
    for at, term in enumerate(passage.terms):
        if term.text.lower() in lexicon.COMPLETIONS:
            start = max((place for place in range(at) if passage.terms[place].kind == "pause"), default=-1)
            lead = passage.terms[start + 1 : at]
            if not lead or (lead[0].key not in _NOT_YET[1:] and lead[-1].key not in _NOT_YET):
                return True
    return False


def _intending_heading(passage: Statement, around: Statement) -> str | None:
    """As "Next steps:" before a list."""
    before = around.text[: max(0, around.text.find(passage.text[-40:]))]
    heading = " ".join(_HEADING.findall(before)[-1:]).lower()
    return next((word for word in re.findall(r"\w+", heading) if word in lexicon.INTENTIONS), None)


def _past(statement: Statement) -> Iterator[Term]:
    for before, term in pairwise([None, *statement.terms]):
        word = term.text.lower() if term else ""
        is_past = word.endswith("ed") or word in lexicon.IRREGULAR_PAST or (before and before.key in _PASSIVE)
        if term and term.kind in CONTENT and is_past and word not in lexicon.INTENTIONS:
            yield term
