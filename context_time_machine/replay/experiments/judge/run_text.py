"""A run as a judge reads it: at each step, only what came into the context, what left it, and the reply."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from context_time_machine.analysis.changes.trace import align_steps, messages_of
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.tool_runs import show_value
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import plural, squeeze, step_ranges
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.replay.experiments.judge.rewrites import (
    WORTH_A_REFERENCE,
    is_rewrite,
    lost_and_gained,
)

_EXCERPT = 100
# Of the messages that left at one step, so many of the first and of the last are named.
_NAMED_AT_EACH_END = 4
_SOURCES = {
    Role.SYSTEM: "the system prompt",
    Role.USER: "a user's message",
    Role.ASSISTANT: "an earlier reply",
}


@dataclass(frozen=True, slots=True)
class RunEntry:
    step: int
    # Our own words, with nothing of the record's in them.
    label: str
    # The record's words, with secrets masked. None if the label says it all.
    text: str | None = None
    # What `text` is, if it is one unbroken piece of the record and so may be quoted.
    source: str | None = None


class RunText:
    def __init__(self, session: Session, secrets: Redactor) -> None:
        self._session, self._secrets = session, secrets
        known = secrets.needles
        self._read()
        # A secret that a later message gave away may stand bare in an earlier one.
        if secrets.needles is not known:
            self._read()

    def _read(self) -> None:
        # What the run began with: the first prompt, and the first thing that was asked.
        self.task: dict[Role, str] = {}
        self.tool_names: set[str] = set()
        self._shown_at: dict[str, int] = {}
        self._masked: dict[str, str] = {}
        self._has_many_agents = len({turn.agent_name for turn in self._session.turns}) > 1
        self.entries: list[RunEntry] = []
        # By agent: its latest step whose input is known, and the words of its latest reply.
        latest, said = dict[str, Turn](), dict[str, set[str]]()
        for turn in self._session.turns:
            agent, reply = turn.agent_name, turn.reply
            self.entries += self._setting(turn, latest.get(agent), reply)
            self.entries += self._context(turn, latest.get(agent), said.get(agent, set()))
            self.entries += self._reply(turn, reply)
            said[agent] = {_bare(message.spoken) for message in reply}
            if not turn.context.is_unlogged:
                latest[agent] = turn
        self.entries += self._last_results(self._session.turns[-1])

    def _setting(self, turn: Turn, earlier: Turn | None, reply: list[Message]) -> Iterator[RunEntry]:
        step, context = turn.turn_number, turn.context
        speaker = next((message.utterance.name for message in reply if message.utterance.name), None)
        if speaker or self._has_many_agents:
            yield RunEntry(step, "The agent", self._excerpt(speaker or turn.agent_name))
        if context.hides_history and not (earlier and earlier.context.hides_history):
            yield RunEntry(step, "From here on, the model may have been given more than the record shows.")
        if earlier and context.tools == earlier.context.tools:
            return
        names = [tool.name for tool in context.tools]
        self.tool_names.update(names)
        new = [tool for tool in context.tools if tool.text not in self._shown_at]
        if len(new) < len(names) or (earlier and not names):
            yield RunEntry(
                step, "The tools on offer are now", self._mask(json.dumps(names, ensure_ascii=False))
            )
        for tool in new:
            self._shown_at[tool.text] = step
            yield RunEntry(step, "A tool on offer", self._mask(tool.text), "a tool's definition")

    def _context(self, turn: Turn, earlier: Turn | None, said: set[str]) -> Iterator[RunEntry]:
        step, pairs = turn.turn_number, align_steps(earlier, turn)
        before, after = messages_of(earlier), turn.context.sent_shared_list
        gone = dict.fromkeys(position for position in pairs.gone if position not in pairs.moves)
        moved = set(pairs.moves.values())
        came = [position for position in pairs.came if position < len(after) and position not in moved]
        # A prompt that is built anew at each step may be mostly the old one.
        rebuilt = {at: at for at in came if at in gone and is_rewrite(before[at], after[at])}
        left = [before[position] for position in gone if position not in rebuilt]
        if left and not (turn.context.is_unlogged or turn.context.shows_only_its_end):
            yield self._departure(step, left)
        for old, new in (pairs.edits | rebuilt).items():
            if new < len(after) and before[old].spoken != after[new].spoken:
                yield from self._change(step, before[old], after[new])
        arrivals = [after[at] for at in came if at not in rebuilt and after[at].content.strip()]
        arrivals = [
            one for one in arrivals if one.role is not Role.ASSISTANT or _bare(one.spoken) not in said
        ]
        for was_shown, group in groupby(arrivals, lambda message: message.spoken in self._shown_at):
            messages = list(group)
            if was_shown and sum(len(message.spoken) for message in messages) > WORTH_A_REFERENCE:
                steps = step_ranges(self._shown_at[message.spoken] for message in messages)
                label = f"Given {plural(len(messages), 'message')} shown before, at {steps}. The last begins"
                yield RunEntry(step, label, self._excerpt(messages[-1].spoken))
            else:
                yield from (self._arrival(step, message) for message in messages)

    def _arrival(self, step: int, message: Message) -> RunEntry:
        text, source = self._mask(message.content), _source_of(message)
        self._shown_at.setdefault(message.spoken, step)
        if message.role in (Role.SYSTEM, Role.USER):
            self.task.setdefault(message.role, text)
        failed = ", marked as an error" * any(part.is_error for part in message.parts)
        return RunEntry(step, f"Given {source}{failed}", text, source)

    def _departure(self, step: int, left: list[Message]) -> RunEntry:
        are_many = len(left) > 2 * _NAMED_AT_EACH_END
        named = [*left[:_NAMED_AT_EACH_END], *left[-_NAMED_AT_EACH_END:]] if are_many else left
        which = "The first and the last of them begin" if are_many else "Each begins"
        lines = (f"{message.role.value}: {self._excerpt(message.spoken)}" for message in named)
        return RunEntry(step, f"{plural(len(left), 'message')} left the context. {which}", "\n".join(lines))

    def _change(self, step: int, old: Message, new: Message) -> Iterator[RunEntry]:
        lost, gained = lost_and_gained(self._mask(old.spoken), self._mask(new.spoken))
        source = _source_of(new)
        self._shown_at.setdefault(new.spoken, step)
        yield from (RunEntry(step, f"This left {source}", squeeze(text)) for text in lost)
        yield from (RunEntry(step, f"This was put into {source}", text, source) for text in gained)

    def _reply(self, turn: Turn, reply: list[Message]) -> Iterator[RunEntry]:
        step = turn.turn_number
        for message in reply:
            self._shown_at.setdefault(message.spoken, step)
            self.tool_names.update(part.name or "" for part in message.parts if part.kind == "tool_call")
        if text := "\n".join(message.content for message in reply).strip():
            yield RunEntry(step, "Reply", self._mask(text), "the reply")
        if turn.error:
            yield RunEntry(step, "The call to the model failed", self._mask(turn.error), "the error")
        elif FAMILIES[turn.api].reached_limit(as_dict(turn.response)):
            yield RunEntry(step, "The reply was cut off at its limit.")
        elif not text:
            yield RunEntry(step, "The record shows no reply.")

    def _last_results(self, turn: Turn) -> Iterator[RunEntry]:
        """No later step was given these."""
        for run in turn.tool_runs:
            text = self._mask(run.error or show_value(run.yielded or run.result))
            yield RunEntry(
                turn.turn_number, f"Then a tool {'failed' if run.error else 'gave'}", text, "a tool's result"
            )

    def _mask(self, text: str) -> str:
        if text not in self._masked:
            self._masked[text] = self._secrets.mask(text)
        return self._masked[text]

    def _excerpt(self, text: str) -> str:
        """Masked first, since half a secret is not recognised."""
        return squeeze(self._mask(text), _EXCERPT)


def _source_of(message: Message) -> str:
    return _SOURCES.get(message.role, "a tool's result")


def _bare(text: str) -> str:
    """An agent may spell a call's arguments anew when it sends the reply back."""
    return "".join(text.split())
