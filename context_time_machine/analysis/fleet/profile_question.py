"""One run's totals, and how much of its opening context it kept at each step."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from context_time_machine.analysis.changes.diff import diff
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.fleet.curves import WHOLE, Course, Courses
from context_time_machine.analysis.fleet.job import RecordAnswer, counting_notes, identity_of
from context_time_machine.analysis.fleet.results import Outcome, ProfileRow
from context_time_machine.analysis.profile.analyzer import TokenAnalyzer, TokenProfile
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.analysis.tokens.models import Prices
from context_time_machine.providers.neutral import Role
from context_time_machine.records.format.events import MAIN


@dataclass(frozen=True, slots=True, kw_only=True)
class ProfileQuestion:
    agent: str | None
    price: Prices

    def ask(self, recorded: Session, simulated: Iterator[Session]) -> RecordAnswer[Courses]:
        busiest = Counter(turn.agent_name for turn in recorded.turns)
        agent = self.agent or max(busiest, key=lambda name: (name == MAIN, busiest[name]))
        opening = _opening_of(next(turn for turn in recorded.turns if turn.agent_name == agent))
        analyzer = TokenAnalyzer(price=self.price)
        courses = [
            [_course(session, analyzer.analyze_session(session), agent, opening)] for session in simulated
        ]
        return RecordAnswer(courses, counting_notes(recorded))


class _Held(NamedTuple):
    """One of the opening's messages as it now reads, where it stands, and its first tokens that are left."""

    message: Message
    position: int | None
    tokens: int


def _opening_of(turn: Turn) -> list[Message]:
    """The system prompt, and all that was said before the model first spoke."""
    messages = turn.simulation.whole if turn.simulation else turn.messages
    return list(takewhile(lambda message: message.role is not Role.ASSISTANT, messages))


def _course(session: Session, profile: TokenProfile, agent: str, opening: list[Message]) -> Course:
    stats = [stat for stat in profile.per_turn_stats if stat.agent == agent]
    steps = [stat.turn_number for stat in stats]
    # An image has no tokens of text, and losing it is still a loss.
    held = [_Held(message, None, max(1, message.token_count)) for message in opening]
    total = sum(kept.tokens for kept in held)
    shares = [WHOLE * left // total for left in _tokens_left(session, profile, steps, held)] if held else []
    intact = shares.count(WHOLE)
    lost_at = steps[intact] if intact < len(shares) else None
    outcome: Outcome = "lost" if lost_at is not None else "kept" if intact == len(steps) else "unknown"
    row = ProfileRow(
        **identity_of(session),
        agent=agent,
        outcome=outcome if opening else "never",
        first_step=steps[0] if shares else None,
        held_until=steps[intact - 1] if intact else None,
        lost_at=lost_at,
        simulated=lost_at is not None and _evicts_from(opening, session.turn(lost_at)),
        opening_tokens=sum(message.token_count for message in opening),
        opening_retained=round(shares[-1] / WHOLE, 6) if len(shares) == len(steps) else None,
        peak_tokens=profile.peak_tokens,
        peak_step=profile.peak_turn,
        input_tokens=profile.input_tokens,
        cached_tokens=profile.cached_tokens,
        output_tokens=profile.output_tokens,
        cost=None if profile.total_cost is None else round(profile.total_cost, 8),
        unpriced_steps=len(profile.unpriced_turns),
        is_cost_partial=profile.is_cost_partial,
        first_eviction=min(profile.eviction_turns, default=None),
        evictions=len(profile.eviction_turns),
        compactions=len(profile.compaction_turns),
    )
    return Course(row, steps, [stat.total_tokens for stat in stats], shares)


def _evicts_from(opening: list[Message], turn: Turn) -> bool:
    evicted = {message.content for message in turn.simulation.evicted.values()} if turn.simulation else set()
    return any(message.content in evicted for message in opening)


def _tokens_left(
    session: Session, profile: TokenProfile, steps: list[int], held: list[_Held]
) -> Iterator[int]:
    """At each step, until the record cannot tell. What has left once does not count again."""
    truncated = {truncation.step for truncation in profile.truncations}
    losses = {eviction.step: eviction for eviction in profile.evictions}
    for earlier, step in zip([None, *steps], steps, strict=False):
        if step in truncated:
            return
        turn = session.turn(step)
        messages = turn.messages
        found = [_found_in(messages, kept) for kept in held]
        missing = [kept for kept, same in zip(held, found, strict=True) if same is None]
        held = [same for same in found if same]
        if missing and earlier is not None:
            changes, loss = diff(session, earlier, step), losses.get(step)
            if {change.position for change in changes.unknown} & {kept.position for kept in missing}:
                return
            removed = {lost.position for lost in loss.removed} if loss else set()
            shortened = {lost.position for lost in loss.shortened} if loss else set()
            edits = {change.position_before: change for change in changes.changed}
            for _, position, tokens in missing:
                # A prompt with a new time in it has been edited, and has lost nothing.
                if position is not None and position not in removed and (edit := edits.get(position)):
                    left = min(tokens, edit.after.token_count) if position in shortened else tokens
                    held.append(_Held(edit.after, edit.position, left))
        yield sum(kept.tokens for kept in held)


def _found_in(messages: list[Message], held: _Held) -> _Held | None:
    role, content = held.message.role, held.message.content
    same = (at for at, message in enumerate(messages) if message.role is role and message.content == content)
    position = next(same, None)
    return None if position is None else held._replace(position=position)
