"""`FactTracker`: at which steps a fact was in the context."""

import heapq
from collections.abc import Iterable, Iterator

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Corpus, FactSource
from context_time_machine.analysis.facts.intervals import intervals_of
from context_time_machine.analysis.facts.judge import find_paraphrases
from context_time_machine.analysis.facts.match import FactMatch
from context_time_machine.analysis.facts.presence import Sighting, difference_of, passage_of, sightings
from context_time_machine.analysis.facts.quotations import find_quotation
from context_time_machine.analysis.facts.reading import THRESHOLD
from context_time_machine.analysis.facts.results import FactResult, Near
from context_time_machine.analysis.facts.verbatim import Expression, Wording
from context_time_machine.analysis.local_models.embeddings import EmbeddingService, embedder_for
from context_time_machine.analysis.local_models.meaning import Meaning, check_options
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.events import MAIN

_NEAREST = 3


class FactTracker:
    """Finds the steps at which a fact was in the context.

    `method` is "hybrid", or "cosine" for the baseline that compares whole messages.
    """

    def __init__(
        self,
        similarity_threshold: float = THRESHOLD,
        *,
        method: str = "hybrid",
        embedding_model: str | EmbeddingService | None = None,
    ) -> None:
        check_options(method, similarity_threshold)
        self.threshold = similarity_threshold
        self.method = method
        self.embedder = embedder_for(embedding_model)
        # Kept, so that one time limit covers all the sessions that a pattern is tracked in.
        self._expressions: dict[str, Expression] = {}

    def track(
        self, session: Session, fact_text: str, *, regex: bool = False, agent: str | None = None
    ) -> FactResult:
        return self.track_all(session, [fact_text], regex=regex, agent=agent)[0]

    def track_all(
        self, session: Session, facts: Iterable[str], *, regex: bool = False, agent: str | None = None
    ) -> list[FactResult]:
        """Several facts, for one reading of the session."""
        facts = [facts] if isinstance(facts, str) else list(facts)
        for fact in facts:
            if not isinstance(fact, str) or not fact.strip():
                raise BadInput(f"a fact must be some text, not {fact!r}")
        if regex and self.method == "cosine":
            raise BadInput("a regular expression cannot be matched by cosine; leave one of the two out")
        finders = [self._finder(fact, regex) for fact in facts]
        corpus = Corpus(session.turns_of(agent))
        return [self._tracked(session, corpus, *pair) for pair in zip(facts, finders, strict=True)]

    def track_as_sent(self, session: Session, fact: str, *, regex: bool, agent: str) -> FactResult:
        """With no doubt that the server passed on what it was sent. Not part of the public API."""
        finder = self._finder(fact, regex)
        return self._tracked(session, Corpus(session.turns_of(agent)), fact, finder, as_sent=True)

    def _finder(self, fact: str, regex: bool) -> Expression | Wording:
        if not regex:
            return Wording(fact)
        return self._expressions.get(fact) or self._expressions.setdefault(fact, Expression(fact))

    def _tracked(
        self,
        session: Session,
        corpus: Corpus,
        fact: str,
        finder: Expression | Wording,
        *,
        as_sent: bool = False,
    ) -> FactResult:
        meaning, is_regex = Meaning(self.embedder), isinstance(finder, Expression)
        if self.method == "cosine":
            matches = self._by_cosine(corpus, fact)
        elif isinstance(finder, Expression):
            matches = {source: match for source in corpus.sources if (match := finder.find(source.unescaped))}
        else:
            matches = self._by_meaning(corpus, fact, finder, meaning)
        steps = sightings(corpus, matches, allows_doubt=self.method != "cosine", as_sent=as_sent)
        by_agent: dict[str, list[Sighting]] = {}
        for seen in steps:
            by_agent.setdefault(seen.entry.agent, []).append(seen)
        intervals = [found for own in by_agent.values() for found in intervals_of(corpus, fact, own)]
        # The agent that the user is most likely asking about: the busiest that ever had the fact.
        holders = {interval.agent for interval in intervals} or set(by_agent)
        lead = max(
            by_agent, key=lambda name: (name in holders, name == MAIN, len(by_agent[name])), default=None
        )
        entries = [seen.entry for seen in by_agent.get(lead or "", [])]
        present = [entry.turn_number for entry in entries if entry.is_present]
        lacking = (entry.turn_number for entry in entries if entry.status in ("absent", "altered"))
        return FactResult(
            session_id=session.session_id,
            fact_text=fact,
            method="regex" if is_regex else self.method,
            embedding_model=None if is_regex else meaning.model_name,
            entailment_model=meaning.entailment_model_name,
            agent=lead,
            first_appeared_turn=min(present, default=None),
            last_present_turn=max(present, default=None),
            disappeared_at_turn=next((step for step in lacking if present and step > present[0]), None),
            intervals=sorted(intervals, key=lambda interval: interval.first_step),
            presence_entries=[seen.entry for seen in steps],
            nearest=[] if intervals else list(_nearest(corpus, matches)),
            notes=[*meaning.notes, *corpus.notes],
        )

    def _by_meaning(
        self, corpus: Corpus, fact: str, wording: Wording, meaning: Meaning
    ) -> dict[FactSource, FactMatch]:
        claim = Claim(fact, corpus)
        found = ((source, find_quotation(source, wording, claim, meaning)) for source in corpus.sources)
        quotations = {source: match for source, match in found if match}
        quoting = {source for source, match in quotations.items() if match.status == "verbatim"}
        if corpus.is_always_among(quoting):
            return quotations
        return find_paraphrases(corpus, claim, quoting, meaning, self.threshold) | quotations

    def _by_cosine(self, corpus: Corpus, fact: str) -> dict[FactSource, FactMatch]:
        sources = [source for source in corpus.sources if source.message]
        query, *vectors = self.embedder.embed_batch(
            [fact, *(source.unescaped.original for source in sources)]
        )
        scores = (self.embedder.similarity(query, vector) for vector in vectors)
        return {
            source: FactMatch(
                "paraphrase" if score > self.threshold else "absent",
                score,
                (0, len(source.unescaped.original)),
            )
            for source, score in zip(sources, scores, strict=True)
        }


def _nearest(corpus: Corpus, matches: dict[FactSource, FactMatch]) -> Iterator[Near]:
    distinct = {
        source.unescaped.original[slice(*match.span)].strip(): source
        for source, match in reversed(matches.items())
    }
    for source in heapq.nlargest(_NEAREST, distinct.values(), key=lambda source: matches[source].score):
        match = matches[source]
        yield Near(
            passage_of(source, match.span, *corpus.first_place(source)),
            round(match.score, 4),
            difference_of(match),
        )
