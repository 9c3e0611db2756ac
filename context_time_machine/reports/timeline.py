"""The run as a whole, and a line for each step."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from context_time_machine.analysis.changes.trace import align_steps
from context_time_machine.analysis.profile.losses import Loss, loss_between
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.records.store.catalog import summary_of
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, Line, Phrase
from context_time_machine.reports.record import Caution, cautions_about, edits_of, traceback_of
from context_time_machine.reports.sessions import SessionRow, session_row
from context_time_machine.reports.steps import gist_of, is_pending, tokens_of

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
class TimelineRow:
    """A step in a table of text. `left` is how many messages left since its agent's step before."""

    step: int
    agent: str
    tokens: int
    size: str
    messages: str
    left: str
    duration: str
    reply: Line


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
        self.previous = previous = previous_steps(self.session)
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
        metadata, names = session.record.metadata, list(self._agents)
        places = {name: at for at, name in enumerate(dict.fromkeys(names))}
        return Overview(
            session=session_row(summary_of(metadata, session.path), session.model_id),
            edits=edits_of(session),
            cautions=list(cautions_about(session)),
            traceback=traceback_of(session),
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
        known = [tokens * total // counted for tokens in known]
    return Parts._make([*known, total - sum(known)])


def step_rows(session: Session, turns: Iterable[Turn]) -> list[StepRow]:
    return [
        StepRow(
            step=turn.turn_number,
            kind=_kind(session, turn),
            gist=squeeze(gist_of(session, turn), _GIST),
            tokens=turn.total_tokens,
            is_estimate=turn.token_source == "estimated",
            parts=parts_of(turn),
        )
        for turn in turns
    ]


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


def timeline_rows(session: Session, shown: Container[int] | None = None) -> Iterator[TimelineRow]:
    """Unlike a scan, it counts the tokens of no message, so it is quick in a long run."""
    for step, earlier in previous_steps(session).items():
        if shown is None or step in shown:
            turn = session.turn(step)
            yield TimelineRow(
                step=step,
                agent=turn.agent_name,
                tokens=turn.total_tokens,
                size=tokens_of(turn),
                messages="?" if turn.context.is_unlogged else str(len(turn.context.shared_list)),
                left=_left_since(earlier, turn),
                duration="" if turn.duration is None else seconds(turn.duration),
                reply=_reply(session, turn),
            )


def previous_steps(session: Session) -> dict[int, Turn | None]:
    """By step: the same agent's logged step before it."""
    latest: dict[str, Turn] = {}
    previous = {}
    for turn in session.turns:
        previous[turn.turn_number] = latest.get(agent := turn.agent_name)
        if not turn.context.is_unlogged:
            latest[agent] = turn
    return previous


def _left_since(earlier: Turn | None, turn: Turn) -> str:
    if turn.context.is_unlogged:
        return "?"
    lost = earlier and len(earlier.context.shared_list) - len(align_steps(earlier, turn))
    return "" if not lost else "?" if turn.has_unknown_history else f"-{lost}"


def _reply(session: Session, turn: Turn) -> Line:
    gist, status = squeeze(gist_of(session, turn)), turn.status
    if status == "error":
        return [(gist or "error", BAD)]
    marks: list[Phrase] = [] if status == "complete" else [(f"({status}) ", CAUTION)]
    # A log tells of commands that exit with an error too, and those raise nothing.
    ending = "failed" if turn.context.log else "raised"
    marks += [(f"({run.name} {ending}) ", BAD) for run in turn.tool_runs if run.status == "error"]
    if made := len(turn.system_calls) + sum(len(run.system_calls) for run in turn.tool_runs):
        marks.append((f"({plural(made, 'system call')}) ", ASIDE))
    return [*marks, "" if gist == status else gist.removeprefix(f"{status}: ")]
