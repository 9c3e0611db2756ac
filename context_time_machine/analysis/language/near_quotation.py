"""Passages that are a claim word for word, or would be but for one word. No model is needed to tell."""

import re

from rapidfuzz.distance import Indel

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.statement import Conflict, Statement
from context_time_machine.analysis.language.terms import Term

# A denial brings these along: "do not", "no longer", "not any more".
_WITH_NEGATORS = frozenset({"do", "does", "did", "longer", "any", "more", "anymore", "ever"})


def is_near_quotation(claim: Statement, passage: Statement) -> bool:
    """Only articles, punctuation, contractions and the spelling of values differ."""
    ours, theirs = claim.wording, passage.wording
    is_alike = len(ours) == len(theirs) and all(map(_is_same_word, ours, theirs))
    return is_alike and ("?" in passage.text) <= ("?" in claim.text)


def negation(claim: Statement, passage: Statement) -> Conflict | None:
    """Where one has a negator that the other lacks, and they are otherwise the same."""
    negators = [[term.text for term in side.wording if term.kind == "negator"] for side in (claim, passage)]
    ours, theirs = (
        [term.key for term in side.wording if term.kind != "negator" and term.text not in _WITH_NEGATORS]
        for side in (claim, passage)
    )
    if sorted(map(len, negators)) != [0, 1] or ours != theirs or "?" in passage.text:
        return None
    expected, found = (next(iter(words), None) for words in negators)
    return Conflict("negation", expected, found, "not", is_certain=True)


def swapped_word(claim: Statement, passage: Statement) -> Conflict | None:
    """Where all else is word for word, the other word that stands in one place. It may be a synonym."""
    ours, theirs = claim.wording, passage.wording
    blocks = Indel.opcodes([term.key for term in ours], [term.key for term in theirs]).as_matching_blocks()
    kept = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    lost = [at for at in range(len(ours)) if at not in kept]
    # One shared word is too little to go by, unless it is the name of a field.
    if not 0 < len(lost) <= min(2, len(kept) - ('":' not in claim.text)) or lost[-1] - lost[0] >= len(lost):
        return None
    start = kept[lost[0] - 1] + 1 if lost[0] else kept[lost[-1] + 1] - 1
    if max(kept.values()) - min(kept.values()) > len(kept) + 1 or not 0 <= start < len(theirs):
        return None
    term, other = ours[lost[0]], theirs[start]
    # Either may have "I" or "you" for the other's subject.
    is_a_swap = (
        term.key not in passage.keys
        and other.key not in claim.keys
        and (lost[0] or not (passage.has_pronoun or claim.has_pronoun))
    )
    # A field's name is the programmer's word for it, which a restatement need not use.
    is_field_name = f'"{other.text}":' in passage.text
    if not is_a_swap or is_field_name or not lexicon.PLEASANTRIES.isdisjoint((term.key, other.key)):
        return None
    return Conflict(
        "value", term.text, other.text, term.key, is_certain=_cannot_be_synonyms(claim, term, other)
    )


def _cannot_be_synonyms(claim: Statement, term: Term, other: Term) -> bool:
    """Two values of one field, two times of day, or two signs."""
    is_field_value = re.search(rf'": *"{re.escape(term.text)}"', claim.text)
    return (
        bool(is_field_value) or term.kind == other.kind == "time" or {term.text[0], other.text[0]} == {*"<>"}
    )


def _is_same_word(term: Term, other: Term) -> bool:
    """A stem would make one of "send the invoice" and "sent the invoice"."""
    is_same = (
        term.answers_for(other.key) or other.answers_for(term.key)
        if term.kind == "time"
        else term.key == other.key
    )
    return is_same and (term.kind != "word" or term.text.casefold() == other.text.casefold())
