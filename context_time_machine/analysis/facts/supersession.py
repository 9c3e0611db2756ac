"""Whether a later message in one context takes a fact back, or gives it another value."""

import re
from dataclasses import replace
from typing import NamedTuple

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Corpus, FactSource
from context_time_machine.analysis.facts.judge import FactJudge
from context_time_machine.analysis.facts.match import FactMatch
from context_time_machine.analysis.facts.presence import difference_of, passage_of
from context_time_machine.analysis.facts.reading import CLOSE_MARGIN, THRESHOLD, PassageReading, read_passages
from context_time_machine.analysis.facts.repeats import calls_behind
from context_time_machine.analysis.facts.results import Difference, Passage
from context_time_machine.analysis.facts.shortlist import Shortlist
from context_time_machine.analysis.facts.verbatim import Wording
from context_time_machine.analysis.language.statement import Conflict, Statement
from context_time_machine.analysis.language.terms import VALUES, Term
from context_time_machine.analysis.local_models.meaning import Meaning
from context_time_machine.analysis.session.turn import Turn

_CORRECTS = re.compile(
    r"\b(?:(?:actually|change of plans?)(?=[,:.!]| let)|(?:correction|update)(?=:)|instead|from now on"
    r"|no longer|on second thoughts?|any ?more|make (?:that|it)|i meant?"
    r"|(?:is|are|may|can|must) now|now (?:is|are|needs?)"
    r"|(?:changed|moved|switch(?:ed)?|raised|lowered|updated) (?:[\w$-]+ ){0,3}to)\b",
    re.IGNORECASE,
)
_REVOKES = re.compile(
    r"\b(?:ignore|disregard|scratch that|never mind|forget (?:about|what|the)"
    r"|no longer (?:appl|hold|stand|true|valid)\w*|(?:is|was|been) (?:revoked|withdrawn|lifted|rescinded))\b",
    re.IGNORECASE,
)
_AMENDS = re.compile(
    r"(?:(?:actually|sorry|wait|no|oops)\W+)*(?:(?:let's )?make (?:that|it)|i meant?) (\S+)", re.IGNORECASE
)
_ENDED = ("longer", "anymore")
_INSISTS = re.compile(r"(?:n't|not|never) (?:ignore|disregard|forget)", re.IGNORECASE)
# A question or a condition asserts nothing.
_IS_OPEN = re.compile(r"\?\s*\Z|\A\W*(?:if|unless|when|in case)\b", re.IGNORECASE)
_REPLACES = re.compile(r"\b(?:instead of|rather than|not|from|no longer)\b", re.IGNORECASE)
# A correction repeats few of the fact's words, so one that announces itself needs a lower score.
_ANNOUNCED = 0.6
_MOST_JUDGED = 24
# How far before a passage its announcement may stand, in characters.
_LEAD = 40


class Contradiction(NamedTuple):
    passage: Passage
    difference: Difference | None


def later_contradiction(
    turn: Turn, fact: str, holder: Turn, held_by: Passage, after: int, meaning: Meaning
) -> Contradiction | None:
    """The latest past position `after`, unless the fact was said again since. `held_by` is in `holder`."""
    corpus = Corpus([turn])
    claim, wording, messages = Claim(fact, corpus), Wording(fact), turn.context.sent
    positions = {corpus.source_of(messages[at]): at for at in range(after + 1, len(messages))}
    if not claim.content or not positions:
        return None
    shortlist = Shortlist(corpus, claim)
    newest_first = sorted(positions, key=positions.__getitem__, reverse=True)
    # Echoes of the fact itself would crowd out a correction.
    announced = [source for source in newest_first if _announces(source.unescaped.text)]
    chosen = shortlist.best_among(newest_first, _MOST_JUDGED) | shortlist.best_among(announced, _MOST_JUDGED)
    readings, judge = (
        read_passages(claim, shortlist.weights, chosen, meaning),
        FactJudge(claim, meaning, THRESHOLD),
    )
    own_calls = set() if held_by.position is None else calls_behind(holder.messages, held_by.position)
    # The author's next message, if the fact's own is still there.
    own = (at for at in range(after + 1, len(messages)) if messages[at].role.value == held_by.place)
    next_own = next(own, None) if after >= 0 and held_by.text in messages[after].content else None
    found = None
    for source in reversed(newest_first):
        at, quoted = positions[source], wording.find(source.unescaped)
        if source.place == "assistant" and found:
            # A model that repeats either value is a symptom, and settles nothing.
            continue
        later = _LaterMessage(claim, source, held_by.place, bool(own_calls & calls_behind(messages, at)))
        matches = [_judged(judge, reading) for reading in readings.get(source, [])]
        match = (
            later.denial(quoted) or later.contrary(matches) or (later.amendment() if at == next_own else None)
        )
        if match:
            found = Contradiction(
                passage_of(source, _sentence(source, match), turn, at), difference_of(match)
            )
        elif quoted and quoted.status == "verbatim":
            found = None
    return found


def _judged(judge: FactJudge, reading: PassageReading) -> FactMatch:
    """With the value in dispute even of a passage that is not close, since a correction seldom is."""
    match = judge.with_model(reading) if reading.score >= THRESHOLD else judge.without_model(reading)
    return replace(match, conflict=None if reading.has_other_subject else match.conflict or reading.conflict)


class _LaterMessage(NamedTuple):
    """`origin` is the role that stated the fact. `is_asked_again` if `source` answers the same tool call."""

    claim: Claim
    source: FactSource
    origin: str
    is_asked_again: bool

    def denial(self, quoted: FactMatch | None) -> FactMatch | None:
        if quoted is None or quoted.status != "altered":
            return None
        sentence = self.source.unescaped.original[slice(*_sentence(self.source, quoted))]
        return None if _IS_OPEN.search(sentence) else quoted

    def amendment(self) -> FactMatch | None:
        """ "Actually, make that $8,000" has none of the fact's words, only a value of the same kind."""
        said = _AMENDS.match(self.source.unescaped.text)
        new = Statement(f"to {said[1]}").content if said else []
        kind = (new[0].kind, new[0].unit) if new and new[0].kind in VALUES else None
        old = [term for term in self.claim.content if (term.kind, term.unit) == kind]
        if not said or len(old) != 1 or new[0].key in self.claim.keys:
            return None
        conflict = Conflict("value", old[0].text, new[0].text, old[0].key)
        return FactMatch("altered", THRESHOLD, self.source.unescaped.original_span(*said.span()), conflict)

    def contrary(self, matches: list[FactMatch]) -> FactMatch | None:
        agreement = max((match.score for match in matches if match.status == "paraphrase"), default=0)
        may_correct = self.source.place != "assistant" or self.origin == "assistant"
        for match in sorted(matches, key=lambda match: -match.score):
            text = self.source.unescaped.text
            with_lead, passage = text[max(0, match.span[0] - _LEAD) : match.span[1]], text[slice(*match.span)]
            conflict = match.conflict if match.conflict and match.conflict.contradicts else None
            if _INSISTS.search(with_lead) or _IS_OPEN.search(passage):
                continue
            is_revoked = match.score >= THRESHOLD and _REVOKES.search(with_lead)
            is_corrected = _announces(with_lead) and self._corrects(Statement(passage), match.score, conflict)
            is_restated = match.score > agreement and self._restates(Statement(passage), match, conflict)
            if is_restated or (may_correct and (is_revoked or is_corrected)):
                return replace(
                    match, span=self.source.unescaped.original_span(*match.span), conflict=conflict
                )
        return None

    def _corrects(self, passage: Statement, score: float, conflict: Conflict | None) -> bool:
        values = [term for term in self.claim.content if term.kind in VALUES]
        new = [term for term in passage.content if term.key not in self.claim.keys]
        # "Use B instead of A" still has the fact's own value.
        if (
            values
            and all(value.key in passage.keys for value in values)
            and not _REPLACES.search(passage.text)
        ):
            return conflict is not None and conflict.kind == "negation"
        if any(_are_ids_of_a_kind(self.claim.content[-1], term) for term in new):
            return True
        # "Refunds no longer need approval" leaves the fact's values out, and says nothing else.
        if new and len(passage.content) > 2 and all(term.text.lower() in _ENDED for term in new):
            return True
        has_rival = any(
            (term.kind, term.unit) == (value.kind, value.unit) for value in values for term in new
        )
        return bool(conflict or has_rival) and score >= _ANNOUNCED and _share(self.claim, passage) >= 0.5

    def _restates(self, passage: Statement, match: FactMatch, conflict: Conflict | None) -> bool:
        """With no word of correction, it must be nearly the same sentence, about the same thing."""
        claim, text = self.claim, self.source.unescaped.text
        if not conflict or not conflict.is_alone or match.score < THRESHOLD + CLOSE_MARGIN:
            return False
        # A fact that was pasted with its last word cut is still the same sentence.
        if passage.text.strip().startswith(claim.text) and claim.text[-1:].isalpha():
            return False
        is_json = claim.is_json or '":' in text
        if _share(claim, passage, conflict.key) < 0.75 or (not is_json and _share(passage, claim) < 0.5):
            return False
        # The next order, or another call's result, has other values and contradicts nothing.
        subject = [] if claim.is_json else claim.wording[:-1][:2]
        if any(term.key == conflict.key and term.kind in VALUES for term in subject):
            return False
        if self.is_asked_again or not is_json:
            return True
        document = self.source.document
        labels = {term.key for term in claim.content if term.kind == "id" and term.key != conflict.key}
        return bool(labels & Statement(document.text[slice(*document.surroundings(match.span))]).keys)


def _announces(text: str) -> bool:
    return bool(_CORRECTS.search(text) or _REVOKES.search(text))


def _share(these: Statement, among: Statement, disputed: str | None = None) -> float:
    """Of its words, values aside, the share that the other has."""
    found = [term.key in among.keys for term in these.content if term.kind == "word" and term.key != disputed]
    return sum(found) / len(found) if found else 0


def _are_ids_of_a_kind(one: Term, other: Term) -> bool:
    shapes = {re.sub(r"\d+", "0", re.sub("[a-z]+", "a", term.text.lower())) for term in (one, other)}
    return one.kind == other.kind == "id" and len(shapes) == 1


def _sentence(source: FactSource, match: FactMatch) -> tuple[int, int]:
    """A denied quotation is shown with the words around it."""
    spans = [source.unescaped.original_span(*segment) for segment in source.document.segments]
    around = [span for span in spans if span[0] < match.span[1] and match.span[0] < span[1]] or [match.span]
    return around[0][0], around[-1][1]
