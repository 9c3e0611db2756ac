"""The run as a whole, and a line for each step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from context_time_machine.analysis.profile.losses import Loss, loss_between
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import squeeze
from context_time_machine.history.edits import describe
from context_time_machine.records.store.catalog import summary_of
from context_time_machine.reports.panels.sessions import SessionRow, session_row
from context_time_machine.reports.record_warnings import Caution, cautions_about
from context_time_machine.reports.step_notes import STATUS_NOTES, gist_of

_GIST = 200

StepKind = Literal["tool_call", "answer", "error", "pending", "no_reply"]


class Parts(NamedTuple):
    """A context's tokens. `other` is what the record does not show, framing and media."""

    system: int
    tools: int
    history: int
    tool_results: int
    current: int
    other: int


@dataclass(frozen=True, kw_only=True)
class StepRow:
    step: int
    kind: StepKind
    gist: str
    tokens: int
    is_estimate: bool
    parts: Parts


@dataclass(frozen=True, kw_only=True)
class Overview:
    """Until `is_whole`, the lists after `steps` hold only what has been read so far."""

    session: SessionRow
    edits: list[str]
    cautions: list[Caution]
    traceback: str
    # It changes whenever a step's panels may have.
    version: str
    is_whole: bool
    steps: list[int]
    agents: list[str]
    # These three go with `steps`, item for item. An agent is given by its place in `agents`.
    agent_of: list[int]
    parts: list[Parts]
    limits: list[int]
    evictions: list[int]
    compactions: list[int]
    errors: list[int]


class TimelineScan:
    """Reads every step once, which takes seconds in a long run. Other threads may look while it does."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_whole = False
        self.losses: list[Loss] = []
        # By step: the same agent's step before it. None until the agents have been told apart.
        self.previous: dict[int, Turn | None] | None = None
        self._agents: list[str] = []
        self._parts: list[Parts] = []
        self._limits: list[int] = []
        self._errors: list[int] = []

    def reading(self) -> Iterator[None]:
        """Pauses after each step, so that the caller can give up."""
        turns = self.session.turns
        self._agents = [turn.agent_name for turn in turns]
        latest: dict[str, Turn] = {}
        previous = {}
        for turn, agent in zip(turns, self._agents, strict=True):
            previous[turn.turn_number] = latest.get(agent)
            if not turn.context.is_unlogged:
                latest[agent] = turn
        self.previous = previous
        for turn in turns:
            self.losses += filter(None, [loss_between(previous[turn.turn_number], turn)])
            self._errors += [turn.turn_number] * _has_failed(turn)
            self._limits.append(turn.window.tokens)
            self._parts.append(parts_of(turn))
            yield
        self.is_whole = True

    def completed(self) -> "TimelineScan":
        for _ in self.reading():
            pass
        return self

    def overview(self, version: str = "") -> Overview:
        is_whole, session, parts = self.is_whole, self.session, list(self._parts)
        metadata, names = session.index.record.metadata, list(self._agents)
        places = {name: at for at, name in enumerate(dict.fromkeys(names))}
        return Overview(
            session=session_row(summary_of(metadata, session.path), session.model_id),
            edits=[squeeze(describe(edit), _GIST) for edit in metadata.edits],
            cautions=list(cautions_about(session)),
            traceback=str((metadata.error or {}).get("traceback") or "").strip(),
            version=f"{version}-{len(places)}",
            is_whole=is_whole,
            steps=[turn.turn_number for turn in session.turns],
            agents=list(places),
            agent_of=[places[name] for name in names],
            parts=parts,
            limits=self._limits[: len(parts)],
            evictions=[loss.step for loss in self.losses if loss.kind != "compaction"],
            compactions=[loss.step for loss in self.losses if loss.kind == "compaction"],
            errors=list(self._errors),
        )


def parts_of(turn: Turn) -> Parts:
    tally, tools = turn.context.tally, sum(tool.token_count for tool in turn.tools)
    known = [tally.system, tools, tally.history, tally.results, tally.current]
    if (total := turn.total_tokens) < (counted := sum(known)):
        # The provider's tokenizer is seldom ours, and its total is the one to draw.
        known = [each * total // counted for each in known]
    return Parts._make([*known, total - sum(known)])


def step_rows(session: Session, turns: Iterable[Turn]) -> list[StepRow]:
    return [
        StepRow(
            step=turn.turn_number,
            kind=_kind(session, turn),
            gist=squeeze(turn.error or gist_of(turn) or _silence(session, turn), _GIST),
            tokens=turn.total_tokens,
            is_estimate=turn.token_source == "estimated",
            parts=parts_of(turn),
        )
        for turn in turns
    ]


def is_pending(session: Session, turn: Turn) -> bool:
    return turn.status == "unfinished" and session.status == "recording"


def _kind(session: Session, turn: Turn) -> StepKind:
    if turn.status == "error":
        return "error"
    if is_pending(session, turn):
        return "pending"
    kinds = {part.kind for message in turn.reply for part in message.parts}
    return "tool_call" if "tool_call" in kinds else "answer" if kinds else "no_reply"


def _has_failed(turn: Turn) -> bool:
    """The call, or a tool that it asked for."""
    return turn.status == "error" or any(run.status == "error" for run in turn.tool_runs)


def _silence(session: Session, turn: Turn) -> str:
    if is_pending(session, turn):
        return "waiting for the reply"
    # Many logs hold no replies, and then the newest message tells the steps apart.
    newest = [message.content for message in turn.messages[-1:] if turn.status == "unanswered"]
    return next(iter(newest), STATUS_NOTES.get(turn.status, ""))
