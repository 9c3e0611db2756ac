"""What had become of a fact by one step, and the evidence for saying so."""

from dataclasses import dataclass, replace
from typing import Literal

from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.facts.original_wording import LostWording, lost_wording
from context_time_machine.analysis.facts.presence import SENT_NOT_SEEN, passage_of
from context_time_machine.analysis.facts.results import (
    Difference,
    Exit,
    Interval,
    Near,
    Passage,
    Presence,
    Reason,
)
from context_time_machine.analysis.facts.supersession import Contradiction, later_contradiction
from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.facts.verbatim import Expression, Wording
from context_time_machine.analysis.local_models.meaning import Meaning
from context_time_machine.analysis.profile.losses import change_between
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import plural

Verdict = Literal["never_seen", "evicted", "altered", "superseded", "present", "unsure", "unknown"]

_HOW = {
    "dropped": "its {} was dropped",
    "truncated": "its {} was cut short",
    "summarised": "a summary took its {}'s place",
    "edited": "its {} was edited",
    "unknown": "part of the history was hidden",
}


@dataclass(frozen=True, slots=True)
class Depth:
    """The shares are of the whole context: the fact's own message, and all that follows it."""

    messages_after: int
    tokens_after: int
    share: float
    share_after: float


@dataclass(frozen=True, slots=True, kw_only=True)
class FateEvidence:
    entered_by: Passage | None = None
    # At the step itself, or else at the last step that had the fact.
    held_by: Passage | None = None
    left_at: int | None = None
    reason: Reason | None = None
    # The summary, the message as it became, or the one that says otherwise.
    responsible: Passage | None = None
    difference: Difference | None = None
    depth: Depth | None = None
    doubt: str | None = None
    nearest: tuple[Near, ...] = ()
    # The words in which it first came, at the last step that had them, if they have gone. If no step is
    # known to have had the fact, this is the closest related passage that has gone.
    original: Passage | None = None
    original_left_at: int | None = None


@dataclass(frozen=True, slots=True)
class FactFate:
    verdict: Verdict
    summary: str
    evidence: FateEvidence
    # Whether the step at which the evidence says that it left is known to lack it.
    is_sure_loss: bool = False


class Examination:
    def __init__(self, session: Session, step: int, fact: str, tracker: FactTracker, regex: bool) -> None:
        self._session, self._tracker, self._regex, self._fact = session, tracker, regex, fact
        self._turn = session.turn(step)
        self._step = step
        self._life = tracker.track(session, fact, regex=regex, agent=self._turn.agent_name)
        doubted = {entry.turn_number for entry in self._life.presence_entries if _was_only_sent(entry)}
        if doubted and step not in doubted:
            # A fact that is no longer sent has left, whether or not the model ever saw it.
            self._life = tracker.track_as_sent(session, fact, regex=regex, agent=self._turn.agent_name)
        self._entries = {entry.turn_number: entry for entry in self._life.presence_entries}
        self.notes = self._life.notes

    def fate(self) -> FactFate:
        turns = [
            turn for turn in self._session.turns_of(self._turn.agent_name) if turn.turn_number <= self._step
        ]
        lost = lost_wording(turns, [self._entries[turn.turn_number] for turn in turns])
        found = self._fate_given(lost)
        evidence = found.evidence
        if lost:
            evidence = replace(evidence, original=lost.passage, original_left_at=lost.left_at)
        is_sure_loss = found.verdict != "unsure" and self._lacks_it(evidence.left_at)
        return replace(found, evidence=evidence, is_sure_loss=is_sure_loss)

    def _lacks_it(self, step: int | None) -> bool:
        return step is not None and self._entries[step].status in ("absent", "altered")

    def _fate_given(self, lost: LostWording | None) -> FactFate:
        step, entry = self._step, self._entries[self._step]
        # A file that counts a reply among its turn's messages does not mean that the model was given it.
        is_own_reply = entry.message_position >= len(self._turn.context.sent)
        begun = [interval for interval in self._life.intervals if interval.first_step <= step]
        if is_own_reply and begun and begun[-1].first_step == step:
            begun.pop()
        latest = begun[-1] if begun else None
        if entry.status == "unknown":
            was_sent = _was_only_sent(entry)
            evidence = _exit_of(latest) if latest and not was_sent else FateEvidence()
            evidence = replace(evidence, held_by=entry.passage) if was_sent else evidence
            said = f"Whether step {step} saw it is unknown: {entry.doubt}."
            return FactFate("unknown", said, replace(evidence, doubt=entry.doubt))
        if entry.status == "unsure" and entry.passage and not is_own_reply:
            return self._unsure(latest, entry, entry.passage)
        if latest is None:
            return self._perhaps_seen(lost) if lost else self._never_seen()
        if latest.last_step < step:
            return self._gone(latest)
        assert entry.passage
        return self._there(latest, entry.passage, lost)

    def _there(self, latest: Interval, passage: Passage, lost: LostWording | None) -> FactFate:
        against = self._contradiction(passage)
        passage = passage if against else self._last_quotation() or passage
        depth = _depth(self._turn, passage)
        evidence = FateEvidence(entered_by=latest.entered_by, held_by=passage, depth=depth)
        where = _where(passage)
        if against:
            said = f"It is in {where}, but message {against.passage.position} says otherwise."
            return FactFate("superseded", said, _contradicted(evidence, against))
        share = "under 0.1%" if depth.share < 0.001 else f"{depth.share:.1%}"
        after = f"{plural(depth.messages_after, 'message')} ({depth.tokens_after:,} tokens)"
        said = f"It is in {where}, {share} of the context, with {after} after it."
        said += f" Its original wording left at step {lost.left_at}." if lost else ""
        return FactFate("present", said, evidence)

    def _gone(self, latest: Interval) -> FactFate:
        evidence, entry, left = _exit_of(latest), self._entries[self._step], latest.exit
        assert left
        how = _how(left)
        if entry.status == "altered" and entry.passage and self._is_rewritten(latest, entry.passage):
            since = next(
                n for n, presence in self._entries.items() if n >= left.step and presence.status == "altered"
            )
            evidence = _contradicted(evidence, Contradiction(entry.passage, entry.difference))
            return FactFate("altered", f"It was altered at step {since}: {how}.", evidence)
        is_sure = self._lacks_it(left.step)
        if against := self._contradiction(left.held_by):
            what = "the fact" if is_sure else "its wording"
            said = f"Message {against.passage.position} says otherwise, and {what} left at step {left.step}."
            return FactFate("superseded", said, _contradicted(evidence, against))
        said = f"It left the context at step {left.step}: {how}."
        if not is_sure:
            gone_by = next((n for n in self._entries if n > left.step and self._lacks_it(n)), self._step)
            status = self._entries[left.step].status
            said = f"It was gone by step {gone_by}, and {status} from step {left.step}, when {how}."
        return FactFate("evicted", said, evidence)

    def _unsure(self, latest: Interval | None, entry: Presence, related: Passage) -> FactFate:
        nearest: tuple[Near, ...] = (Near(related, entry.presence_score, entry.difference),)
        said = f"{_where(related)} is related, and may or may not state it."
        if latest is None or latest.exit is None:
            other = self._other_holder()
            opening = "No context is known to hold it"
            if other:
                opening = f"It is not known to have reached {self._turn.agent_name}, "
                opening += f"though {other.agent} had it at step {other.first_step}"
                nearest += (Near(other.entered_by, 1.0, None),)
            return FactFate("unsure", f"{opening}; {said}", FateEvidence(nearest=nearest))
        evidence = replace(_exit_of(latest), nearest=nearest)
        if against := self._contradiction(latest.exit.held_by):
            said = f"Message {against.passage.position} says otherwise, "
            said += f"and its wording left at step {latest.exit.step}."
            return FactFate("superseded", said, _contradicted(evidence, against))
        said = f"Its wording left at step {latest.exit.step}: {_how(latest.exit)}. Now {said}"
        return FactFate("unsure", said, evidence)

    def _perhaps_seen(self, related: LostWording) -> FactFate:
        said = (
            "No context is known to have held it. A related passage, which may or may not state it, "
            f"left at step {related.left_at}."
        )
        return FactFate("unsure", said, FateEvidence())

    def _other_holder(self) -> Interval | None:
        """Another agent's time with the fact that began before this step."""
        if all(turn.agent_name == self._turn.agent_name for turn in self._session.turns):
            return None
        everyone = self._tracker.track(self._session, self._fact, regex=self._regex).intervals
        return next((interval for interval in everyone if interval.first_step < self._step), None)

    def _never_seen(self) -> FactFate:
        step, agent = self._step, self._turn.agent_name
        is_sure = all(
            presence.status not in ("unsure", "unknown") for n, presence in self._entries.items() if n < step
        )
        if other := self._other_holder():
            said = "It never reached" if is_sure else "It is not known to have reached"
            said += f" {agent}, though {other.agent} had it at step {other.first_step}."
            return FactFate("never_seen", said, FateEvidence(nearest=(Near(other.entered_by, 1.0, None),)))
        later = next((n for n, presence in self._entries.items() if n > step and presence.is_present), None)
        said = f"No context up to step {step} {'held' if is_sure else 'is known to have held'} it" + (
            f"; it first comes at step {later}." if later else "."
        )
        nearest = tuple(difference for difference in self._life.nearest if difference.passage.step <= step)
        return FactFate("never_seen", said, FateEvidence(nearest=nearest))

    def _last_quotation(self) -> Passage | None:
        """A fact that was said again is only as deep as its latest copy."""
        corpus, messages = Corpus([]), self._turn.context.sent
        finder = Expression(self._fact) if self._regex else Wording(self._fact)
        for position in reversed(range(len(messages))):
            source = corpus.source_of(messages[position])
            if (match := finder.find(source.unescaped)) and match.status == "verbatim":
                return passage_of(source, match.span, self._turn, position)
        return None

    def _is_rewritten(self, latest: Interval, contrary: Passage) -> bool:
        """Whether the contrary passage is in what became of the fact's message, and not in some other."""
        became = latest.exit and latest.exit.reason != "dropped" and latest.exit.responsible
        if not became:
            return False
        if became.position is None or contrary.position is None:
            return became.name == contrary.name
        then, before = self._session.turn(became.step), self._session.turn(latest.last_step)
        is_new = all(message.key != then.messages[became.position].key for message in before.messages)
        return is_new and change_between(then, self._turn).pairs.get(became.position) == contrary.position

    def _contradiction(self, held_by: Passage) -> Contradiction | None:
        if self._regex:
            return None
        holder, position = self._session.turn(held_by.step), held_by.position
        pairs = {} if position is None else change_between(holder, self._turn).pairs
        after = max((now for then, now in pairs.items() if then <= (position or 0)), default=-1)
        meaning = Meaning(self._tracker.embedder)
        return later_contradiction(self._turn, self._fact, holder, held_by, after, meaning)


def _where(passage: Passage) -> str:
    return (
        f"the {passage.place} {passage.name}" if passage.position is None else f"message {passage.position}"
    )


def _how(left: Exit) -> str:
    holder = left.held_by.place if left.held_by.position is None else "message"
    return _HOW[left.reason].format(holder) + " (simulated)" * left.simulated


def _was_only_sent(entry: Presence) -> bool:
    return (entry.doubt or "").startswith(SENT_NOT_SEEN)


def _exit_of(latest: Interval) -> FateEvidence:
    left = latest.exit
    assert left
    return FateEvidence(
        entered_by=latest.entered_by,
        held_by=left.held_by,
        left_at=left.step,
        reason=left.reason,
        responsible=None if left.responsible == left.held_by else left.responsible,
    )


def _contradicted(evidence: FateEvidence, against: Contradiction) -> FateEvidence:
    return replace(evidence, responsible=against.passage, difference=against.difference)


def _depth(turn: Turn, passage: Passage) -> Depth:
    messages = turn.context.sent
    if passage.position is None:
        own, after = sum(tool.token_count for tool in turn.tools if tool.name == passage.name), messages
    else:
        own, after = turn.messages[passage.position].token_count, messages[passage.position + 1 :]
    # Counted alike, since the provider's total also covers what no message holds.
    whole = max(
        1, sum(message.token_count for message in messages) + sum(tool.token_count for tool in turn.tools)
    )
    tokens_after = sum(message.token_count for message in after)
    return Depth(len(after), tokens_after, round(own / whole, 6), round(tokens_after / whole, 6))
