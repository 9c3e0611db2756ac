"""One thing that an experiment may do to a step's context."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from context_time_machine.analysis.changes.trace import Lineage, Version
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.facts.corpus import TOOL_DEFINITION
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.jsonio import Json
from context_time_machine.history.edits import DropMessage, Edit, ReplaceText, RestoreMessage, SetParameter
from context_time_machine.history.pairing import exchange_at
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Part
from context_time_machine.providers.shapes import as_list, field_at
from context_time_machine.replay.experiments.lost_words import LostWords

PARAMETER = "parameter"

_BLANK = "(removed)"
# A last exchange with more tokens than this would itself bury a reminder.
_SHORT_ENDING = 1000


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """A message, a tool definition or a parameter: at `position` of `step`, in the record `record`."""

    action: Literal["restore", "remove", "replace", "add"]
    role: str
    content: str
    step: int
    position: int | None = None
    name: str | None = None
    # The first step without it, for one that had left.
    left_at: int | None = None
    # Given only for what comes from the good run.
    record: str | None = None
    replacement: str | None = None
    # Given only for another agent's message. With no `position`, that is the reply of its step.
    agent: str | None = None

    @property
    def place(self) -> str:
        """Completes "Adding" or "Removing"."""
        what = f"message {self.position}" if self.name is None else f"the {self.role} {self.name}"
        if self.agent is not None:
            return (
                f"{'the reply' if self.position is None else what} of step {self.step} (agent {self.agent})"
            )
        if self.action == "add":
            return f"{what} of the good run" if self.record else f"a new {what}"
        return f"{what} of step {self.step}" if self.action == "restore" else what


@dataclass(frozen=True, eq=False)
class RestorableChange:
    culprit: Culprit
    # How much larger it makes the context.
    tokens: int
    edits: tuple[Edit, ...] = ()
    # The new definition of the tool `culprit.name`, or None to take that tool away.
    definition: Any = None
    # Sentences to put back into a message: those that this version was the last to have.
    words: tuple[LostWords, Version] | None = None
    # What else it changes, if it is a proposed fix that is only tried whole.
    others: tuple[Culprit, ...] = ()


def culprits_of(changes: Sequence[RestorableChange]) -> list[Culprit]:
    return [culprit for change in changes for culprit in (change.culprit, *change.others)]


def edits_of(changes: Sequence[RestorableChange], api: str, request: Json) -> list[Edit]:
    """Changes to one message's words make one edit, and so do those to the tool definitions."""
    versions: dict[LostWords, list[Version]] = {}
    for words, version in (change.words for change in changes if change.words):
        versions.setdefault(words, []).append(version)
    edits: list[Edit] = [
        ReplaceText(words.position, words.with_those_of(chosen)) for words, chosen in versions.items()
    ]
    edits += [edit for change in changes for edit in change.edits]
    redefined = [change for change in changes if change.culprit.role == TOOL_DEFINITION]
    if redefined:
        family = FAMILIES[api]
        field = next((name for name in family.tool_fields if field_at(request, name)), family.tool_fields[0])
        tools = {family.tool_name(tool): tool for tool in as_list(field_at(request, field))}
        tools |= {change.culprit.name or "": change.definition for change in redefined}
        edits.append(SetParameter(field, list(filter(None, tools.values())) or None))
    return edits


def near_the_end(messages: list[Message], after: int) -> int:
    """The place for a reminder: before what the model is to answer, so that it does not answer that."""
    ending = exchange_at(messages, len(messages) - 1)
    is_short = len(ending) <= 2 and sum(messages[index].token_count for index in ending) <= _SHORT_ENDING
    return ending.start if is_short and ending.start > after + 1 else len(messages)


def removal(turn: Turn, position: int) -> RestorableChange:
    messages = turn.context.sent
    message, exchange = messages[position], exchange_at(messages, position)
    # Without its last results the step would be another one, so they are only emptied.
    is_emptied = message.is_tool_result and exchange.stop == len(messages)
    gone = [message] if message.is_tool_result else messages[position : exchange.stop]
    culprit = Culprit(
        action="remove",
        role=message.role.value,
        content=message.content,
        step=turn.turn_number,
        position=position,
    )
    edit = ReplaceText(position, _BLANK) if is_emptied else DropMessage(position)
    return RestorableChange(culprit, -sum(said.token_count for said in gone), (edit,))


def restorations(session: Session, lineage: Lineage) -> dict[Version, RestorableChange]:
    """A way to bring back each version that had something which the step lacks."""
    versions, now = lineage.versions, lineage.versions[-1].message
    if lineage.position is None:
        return {version: _whole(session, lineage, version) for version in versions}
    if now.call_ids or any(version.message.has_media for version in versions):
        fuller = (
            version
            for version in versions
            if any(part.text not in now.content for part in _said(version.message))
        )
        return {version: _whole(session, lineage, version) for version in fuller}
    if len(versions) == 1:
        return {}
    words, counter = LostWords(versions, lineage.position), session.turn(versions[-1].step).context.counter
    return {
        version: RestorableChange(
            _restored(lineage, version, text), counter.count(text), words=(words, version)
        )
        for version in versions
        if version in words.lost and (text := words.lost_from(version))
    }


def _said(message: Message) -> list[Part]:
    return [part for part in message.parts if part.kind != "thinking"]


def _whole(session: Session, lineage: Lineage, version: Version) -> RestorableChange:
    shown, replaced = [version.message], 0
    if version.message.call_ids and lineage.position is not None:
        replaced = lineage.versions[-1].message.token_count
    elif version.message.call_ids:
        messages = session.turn(version.step).messages
        shown = [messages[at] for at in exchange_at(messages, version.position)]
    culprit = _restored(lineage, version, "\n".join(said.content for said in shown))
    edit = RestoreMessage(version.step, version.position)
    return RestorableChange(culprit, sum(said.token_count for said in shown) - replaced, (edit,))


def _restored(lineage: Lineage, version: Version, content: str) -> Culprit:
    return Culprit(
        action="restore",
        role=version.message.role.value,
        content=content,
        step=version.step,
        position=version.position,
        left_at=lineage.ended_at(version),
    )


def redefinition(
    culprit: Culprit, ours: ToolDefinition | None, other: ToolDefinition | None
) -> RestorableChange:
    tokens = (other.token_count if other else 0) - (ours.token_count if ours else 0)
    return RestorableChange(culprit, tokens, definition=other and other.definition)


def earlier_tool(turn: Turn, then: Turn, tool: ToolDefinition, left_at: int | None) -> RestorableChange:
    culprit = Culprit(
        action="restore",
        role=TOOL_DEFINITION,
        name=tool.name,
        content=tool.text,
        step=then.turn_number,
        left_at=left_at,
    )
    return redefinition(culprit, next((ours for ours in turn.tools if ours.name == tool.name), None), tool)
