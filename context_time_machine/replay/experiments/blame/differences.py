"""The ways in which a step differs from its counterpart in a good run, each as a change to make."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from context_time_machine.analysis.divergence.comparison import Placed, paired
from context_time_machine.analysis.divergence.finder import DivergenceFinder
from context_time_machine.analysis.divergence.run import ElementReader
from context_time_machine.analysis.facts.corpus import TOOL_DEFINITION
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.history.edits import (
    DropMessage,
    Edit,
    InsertMessage,
    ReplaceText,
    SetModel,
    SetParameter,
    SetSystem,
    SpliceExchange,
)
from context_time_machine.history.pairing import exchange_at
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.experiments.changes import PARAMETER, Culprit, RestorableChange, redefinition
from context_time_machine.replay.experiments.lost_words import words_of
from context_time_machine.replay.fork.draft import Draft


def counterpart(session: Session, step: int, good: Session) -> int:
    """The good run's step that lines up with this one, or else the one as far past the last that does."""
    agent = session.turn(step).agent_name
    aligned = DivergenceFinder(embedding_model="none").find(session, good).aligned_steps
    earlier = [
        (pair.step_a, pair.step_b)
        for pair in aligned
        if pair.agent == agent and pair.step_a is not None and pair.step_b is not None and pair.step_a <= step
    ]
    if not earlier:
        raise BadInput(
            f"no step of {good.session_id} lines up with step {step}", hint="name one with --against-step N"
        )
    ours, theirs = max(earlier)
    beyond = sum(ours < other.turn_number <= step for other in session.turns_of(agent))
    later = [
        other.turn_number
        for other in good.turns_of(good.turn(theirs).agent_name)
        if other.turn_number >= theirs
    ]
    return later[min(beyond, len(later) - 1)]


class Differences:
    """Call ids differ between any two runs, so messages are compared without them."""

    def __init__(
        self,
        draft: Draft,
        good: Session,
        step: int,
        departed: list[RestorableChange],
        present: dict[int, RestorableChange],
    ) -> None:
        self._ours, self._theirs = draft.turn, good.turn(step)
        self._good, self._present, self._reader = good, present, ElementReader([])
        self._source = Draft(good, step).messages_of(step)
        self._own_settings = {
            edit.path if isinstance(edit, SetParameter) else edit.kind for edit in draft.edits
        }
        self._departed = {
            self._wording(draft.session.turn(change.culprit.step), change): change
            for change in departed
            if not change.words
        }

    def changes(self) -> list[RestorableChange]:
        settings = [*self._parameters(), *self._tools()] if self._ours.api == self._theirs.api else []
        return list(dict.fromkeys([*settings, *self._messages()]))

    def _wording(self, then: Turn, change: RestorableChange) -> object:
        position = change.culprit.position
        return change if position is None else self._reader.messages([then.messages[position]])[0].key

    def _messages(self) -> Iterator[RestorableChange]:
        ours, theirs = self._ours.context.sent, self._theirs.context.sent
        pairs = list(
            paired(*(list[Placed](enumerate(self._reader.messages(side))) for side in (ours, theirs)))
        )
        following, swapped = 0, set[int]()
        for one, other in pairs:
            at, there = one and one[0], other and other[0]
            following = following if at is None else at + 1
            if (one and other and one[1].text == other[1].text) or there in swapped:
                continue
            if there is None or other is None:
                yield from [self._present[at]] if at in self._present else []
                continue
            # An edit changes only words.
            is_swap = one is not None and (one[1].calls != other[1].calls or theirs[there].has_media)
            if at is None and (known := self._departed.get(other[1].key)):
                swapped.update(exchange_at(theirs, there))
                yield known
            elif at is not None and (not is_swap or theirs[there].is_tool_result):
                yield self._change([there], at, ReplaceText(at, words_of(theirs[there])))
            elif not theirs[there].is_tool_result:
                place = following if at is None else at
                # A request must not end halfway through what the good run has after our last message.
                brought = range(there, len(theirs)) if place == len(ours) else exchange_at(theirs, there)
                swapped.update(brought)
                additions = [
                    self._addition(taken, place) for taken in brought if not theirs[taken].is_tool_result
                ]
                if None not in additions:
                    drop = [] if at is None else [DropMessage(at)]
                    yield self._change(brought, at, *filter(None, additions), *drop)

    def _addition(self, there: int, place: int) -> Edit | None:
        message, source = self._theirs.context.sent[there], self._source
        if message.role is Role.SYSTEM and not there:
            return SetSystem(words_of(message))
        if not message.call_ids and not message.has_media:
            return InsertMessage(place, message.role.value, words_of(message))
        if self._ours.api != self._theirs.api:
            return None
        entries = [source.entries[index] for index in source.exchange(source.positions.index(there) or 0)]
        return SpliceExchange(place, value=source.dialect.wire(entries))

    def _change(self, positions: Sequence[int], at: int | None, *edits: Edit) -> RestorableChange:
        theirs, ours = self._theirs.context.sent, self._ours.context.sent
        there, brought = positions[0], [theirs[position] for position in positions]
        text = "\n".join(taken.content for taken in brought)
        tokens = sum(taken.token_count for taken in brought)
        if at is None:
            return RestorableChange(
                replace(self._culprit(theirs[there].role.value, None, text), position=there), tokens, edits
            )
        culprit = replace(self._culprit(ours[at].role.value, ours[at].content, text), position=at)
        return RestorableChange(culprit, tokens - ours[at].token_count, edits)

    def _parameters(self) -> Iterator[RestorableChange]:
        ours, theirs = (self._reader.settings(side)[1] for side in (self._ours, self._theirs))
        for name in sorted((ours.keys() | theirs.keys()) - self._own_settings):
            if ours.get(name) is not theirs.get(name) and not (name == "model" and name not in theirs):
                value = self._theirs.model_id if name == "model" else self._theirs.parameters.get(name)
                edit = SetModel(str(value)) if name == "model" else SetParameter(name, value)
                old, new = (
                    ours[name].text if name in ours else None,
                    None if value is None else json.dumps(value),
                )
                yield RestorableChange(self._culprit(PARAMETER, old, new, name), 0, (edit,))

    def _tools(self) -> Iterator[RestorableChange]:
        ours, theirs = ({tool.name: tool for tool in side.tools} for side in (self._ours, self._theirs))
        said = [dict(self._reader.settings(side)[0]) for side in (self._ours, self._theirs)]
        for name in ours | theirs:
            if said[0].get(name) is not said[1].get(name):
                one, other = ours.get(name), theirs.get(name)
                texts = [side.text if side else None for side in (one, other)]
                culprit = self._culprit(TOOL_DEFINITION, texts[0], texts[1], name)
                yield redefinition(culprit, one, other)

    def _culprit(self, role: str, ours: str | None, theirs: str | None, name: str | None = None) -> Culprit:
        return Culprit(
            action="add" if ours is None else "remove" if theirs is None else "replace",
            role=role,
            name=name,
            content=(theirs or "") if ours is None else ours,
            step=(self._theirs if ours is None else self._ours).turn_number,
            record=self._good.session_id,
            replacement=None if ours is None else theirs,
        )
