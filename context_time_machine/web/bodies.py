"""The bodies that ContextTimeMachine's clients send and expect, with our own fields added."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from context_time_machine.analysis.facts.results import FactResult, Presence
from context_time_machine.analysis.profile.analyzer import TokenProfile
from context_time_machine.analysis.profile.stats import TurnStats
from context_time_machine.analysis.session.reconstructor import ReconstructedContext
from context_time_machine.analysis.session.session import Session
from context_time_machine.importers.storing.load_results import Stored
from context_time_machine.records.format.outcome import Outcome
from context_time_machine.reports.blocks import Page

T = TypeVar("T")


@dataclass(frozen=True)
class About:
    name: str
    version: str
    description: str


@dataclass(frozen=True)
class Deleted:
    message: str
    # The session's id, then those of its child records.
    deleted: list[str]
    # Files among theirs that stay, since timemachine did not write them.
    left: list[str]


@dataclass(frozen=True)
class Judged:
    session_id: str
    outcome: Outcome | None


@dataclass(frozen=True)
class Files:
    # Each as `timemachine files --json` gives it.
    changes: list[dict[str, Any]]
    total: int
    notes: list[str]


@dataclass(frozen=True)
class FactQuery:
    fact_text: str
    regex: bool = False
    agent: str | None = None


@dataclass(frozen=True)
class DivergenceQuery:
    session_a_id: str
    session_b_id: str


@dataclass(frozen=True, kw_only=True)
class LoadedRun:
    session_id: str
    name: str
    turn_count: int
    format: str
    outcome: Outcome | None
    # False if the store had all of it already.
    is_new: bool
    # Whether the store had the run in an earlier form.
    is_updated: bool
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Loaded(LoadedRun):
    """The first run in the file. `sessions` has them all."""

    model: str | None
    max_tokens: int
    peak_turn: int
    eviction_turns: list[int]
    sessions: list[LoadedRun]


@dataclass(frozen=True, kw_only=True)
class StepStats(TurnStats):
    turn: int
    tokens_added: int


@dataclass(frozen=True, kw_only=True)
class Profile(TokenProfile):
    per_turn_stats: list[StepStats]  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class TurnMessage:
    role: str
    content: str
    token_count: int


@dataclass(frozen=True, kw_only=True)
class Components:
    system: int
    history: int
    tool_results: int
    current: int


@dataclass(frozen=True, kw_only=True)
class TurnContext:
    session_id: str
    turn_number: int
    provenance: str
    total_tokens: int
    token_source: str
    model_limit: int
    limit_source: str
    distance_to_limit: int
    utilization_percent: float
    components: Components
    warnings: list[str]
    message_count: int
    messages: list[TurnMessage]


@dataclass(frozen=True, kw_only=True)
class PresenceEntry(Presence):
    turn: int


@dataclass(frozen=True, kw_only=True)
class Fact(FactResult):
    presence_entries: list[PresenceEntry]  # type: ignore[assignment]


def loaded_runs(stored: list[Stored]) -> list[LoadedRun]:
    return [_from(each, LoadedRun, session_id=each.id, turn_count=each.steps) for each in stored]


def loaded(runs: list[LoadedRun], session: Session, profile: TokenProfile) -> Loaded:
    peak = {name: getattr(profile, name) for name in ("max_tokens", "peak_turn", "eviction_turns")}
    return _from(runs[0], Loaded, model=session.model_id, sessions=runs, **peak)


def profile(found: TokenProfile) -> Profile:
    stats = [
        _from(stat, StepStats, turn=stat.turn_number, tokens_added=stat.tokens_added_this_turn)
        for stat in found.per_turn_stats
    ]
    return _from(found, Profile, per_turn_stats=stats)


def turn_context(found: ReconstructedContext, page: Page) -> TurnContext:
    return _from(
        found,
        TurnContext,
        components=Components(**found.components),
        message_count=len(found.messages),
        messages=[_from(each, TurnMessage) for each in page.of(found.messages)],
    )


def fact(found: FactResult) -> Fact:
    entries = [_from(entry, PresenceEntry, turn=entry.turn_number) for entry in found.presence_entries]
    return _from(found, Fact, presence_entries=entries)


def _from(source: object, kind: type[T], **given: Any) -> T:
    """Each field that is not given is the source's of that name."""
    names = (field.name for field in fields(kind) if field.name not in given)  # type: ignore[arg-type]
    return kind(**{name: getattr(source, name) for name in names}, **given)
