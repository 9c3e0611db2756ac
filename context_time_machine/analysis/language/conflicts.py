"""Where a passage that is about the same thing as a claim says something else. Embeddings cannot tell."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from rapidfuzz.distance import Indel

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.mood import is_only_asked, only_intended
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import Term, stem
from context_time_machine.analysis.language.value_conflicts import disputed_values, refilled_values

_ALTERNATIVES: defaultdict[str, set[str]] = defaultdict(set)
for _group in lexicon.ALTERNATIVES:
    for _word in _group:
        _ALTERNATIVES[stem(_word)] |= set(map(stem, _group)) - {stem(_word)}


@dataclass(frozen=True, slots=True)
class Conflict:
    """`value` and `negation` contradict the claim. The other kinds leave it open."""

    kind: Literal["value", "negation", "unsaid", "planned", "asked"]
    expected: str | None
    found: str | None
    # The claim's term that is in dispute.
    key: str | None = None
    is_alone: bool = True

    @property
    def contradicts(self) -> bool:
        return self.kind in ("value", "negation")


def find_conflict(
    claim: Statement,
    passage: Statement,
    around: Statement | None = None,
    excused: frozenset[str] = frozenset(),
) -> Conflict | None:
    """`around` is the passage with its surroundings. `excused` are names that a pronoun stands for."""
    disputes = [
        *refilled_values(claim, around or passage),
        *disputed_values(claim, passage, around or passage, excused),
        *_alternatives(claim, passage),
        *_swapped_words(claim, passage),
    ]
    found = [
        *(
            Conflict("value" if rival else "unsaid", term.text, rival and rival.text, term.key)
            for term, rival in disputes
        ),
        *_negations(claim, passage, around or passage),
        *(
            Conflict("planned" if marker else "unsaid", term.text, marker)
            for term, marker in only_intended(claim, passage, around or passage)
        ),
        *([Conflict("asked", None, None)] if is_only_asked(claim, passage) else []),
    ]
    first = max(found, key=lambda each: each.contradicts, default=None)
    return first and replace(first, is_alone=len({each.key for each in found}) == 1)


def _negations(claim: Statement, passage: Statement, around: Statement) -> Iterator[Conflict]:
    for clause in claim.clauses:
        if clause.negator:
            others = [each for each in passage.clauses if each.keys.intersection(clause.denied_keys[:2])]
            if not any(each.may_deny(claim.keys) for each in others or passage.clauses) and not _has_opposite(
                claim, passage
            ):
                yield Conflict(
                    "negation" if clause.keys & passage.keys else "unsaid", clause.negator.text, None, "not"
                )
    affirmed = {key for each in passage.clauses if not each.denier for key in each.keys}
    shared = {term.key for term in claim.content} & passage.keys
    affirmed_around = {key for each in around.clauses if not each.denier for key in each.keys}
    # An object's other fields speak of the same thing as the passage does.
    fields = [
        each
        for each in around.clauses
        if each.is_unset_field and each.keys.isdisjoint(affirmed_around & claim.keys)
    ]
    for clause in (*passage.clauses, *fields):
        if clause.denier and (denied := (set(clause.denied_keys) - affirmed) & claim.keys):
            is_about_claim = (
                clause.denied_keys[0] in denied
                or len(denied.intersection(clause.denied_keys[:3])) > 1
                or 2 * len(denied) >= len(claim.content)
                or (len(denied) > 1 and 2 * len(denied) >= len(shared))
            )
            if is_about_claim and not any(each.may_deny(passage.keys) for each in claim.clauses):
                yield Conflict("negation", None, clause.denier.text)


def _alternatives(claim: Statement, passage: Statement) -> Iterator[tuple[Term, Term]]:
    # "Not allowed" and "forbidden" agree.
    if len({any(each.negator for each in side.clauses) for side in (claim, passage)}) == 1:
        yield from _opposites(claim, passage)


def _has_opposite(claim: Statement, passage: Statement) -> bool:
    return any(_opposites(claim, passage))


def _opposites(claim: Statement, passage: Statement) -> Iterator[tuple[Term, Term]]:
    unexplained = [term for term in passage.content if term.key not in claim.keys]
    for term in claim.content:
        if term.key not in passage.keys:
            yield from ((term, other) for other in unexplained if _exclude_each_other(term.key, other.key))


def _exclude_each_other(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    is_prefixed = len(short) > 3 and long.endswith(short) and long[: -len(short)] in lexicon.NEGATING_PREFIXES
    return is_prefixed or other in _ALTERNATIVES.get(one, ())


def _swapped_words(claim: Statement, passage: Statement) -> Iterator[tuple[Term, Term]]:
    """Where all else is word for word, another word in one place is another value."""
    ours, theirs = claim.wording, passage.wording
    blocks = Indel.opcodes([term.key for term in ours], [term.key for term in theirs]).as_matching_blocks()
    kept = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    lost = [at for at in range(len(ours)) if at not in kept]
    if not 0 < len(lost) <= min(2, len(kept) - 1) or lost[-1] - lost[0] >= len(lost):
        return
    start = kept[lost[0] - 1] + 1 if lost[0] else kept[lost[-1] + 1] - 1
    is_contiguous = max(kept.values()) - min(kept.values()) <= len(kept) + 1
    if is_contiguous and 0 <= start < len(theirs):
        term, other = ours[lost[0]], theirs[start]
        is_a_swap = term.key not in passage.keys and other.key not in claim.keys
        # A field's name is the programmer's word for it, which a restatement need not use.
        is_field_name = f'"{other.text}":' in passage.text
        if is_a_swap and not is_field_name and term in claim.content and other in passage.content:
            yield term, other
