"""Fixes that somebody has proposed, as changes for `blame` to try first."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from context_time_machine.analysis.suspects.findings import Repair
from context_time_machine.history.edits import (
    AppendMessage,
    DropMessage,
    Edit,
    InsertMessage,
    ReplaceResult,
    ReplaceText,
    RestoreMessage,
    SetModel,
    SetParameter,
    SetSystem,
)
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.experiments.changes import PARAMETER, Culprit, RestorableChange, removal
from context_time_machine.replay.fork.draft import Draft


def as_changes(
    repairs: Sequence[Repair], draft: Draft, departed: Sequence[RestorableChange]
) -> Iterator[RestorableChange]:
    """Each is tried whole. Those for another step, and those that cannot be made, are left out."""
    for repair in repairs:
        if repair.step != draft.turn.turn_number or not repair.edits or not draft.can_make([repair.edits])[0]:
            continue
        culprits = [_culprit_of(edit, draft, departed) for edit in repair.edits]
        if None not in culprits:
            first, *others = filter(None, culprits)
            tokens = sum(_tokens_of(culprit, draft) for culprit in (first, *others))
            yield RestorableChange(first, tokens, tuple(repair.edits), others=tuple(others))


def _culprit_of(edit: Edit, draft: Draft, departed: Sequence[RestorableChange]) -> Culprit | None:
    turn = draft.turn
    messages, here = turn.context.sent, partial(Culprit, step=turn.turn_number)

    def replaced(position: int, text: str) -> Culprit:
        return replace(removal(turn, position).culprit, action="replace", replacement=text)

    match edit:
        case DropMessage(position):
            return removal(turn, position).culprit
        case ReplaceText(position, text):
            return replaced(position, text)
        case ReplaceResult(call_id, text):
            results = (at for at, said in enumerate(messages) if said.is_tool_result)
            answers = [at for at in results if call_id in messages[at].call_ids]
            return replaced(answers[-1], text) if answers else None
        case SetSystem(text) if messages and messages[0].role is Role.SYSTEM:
            return replaced(0, text)
        case SetSystem(text):
            return here(action="add", role=Role.SYSTEM.value, content=text, position=0)
        case InsertMessage(position, role, text):
            return here(action="add", role=role, content=text, position=position)
        case AppendMessage(role, text):
            return here(action="add", role=role, content=text, position=len(messages))
        case SetModel(text):
            return here(
                action="replace", role=PARAMETER, name="model", content=turn.model_id or "", replacement=text
            )
        case SetParameter(path, value):
            was = json.dumps(turn.parameters[path]) if path in turn.parameters else ""
            return here(
                action="replace", role=PARAMETER, name=path, content=was, replacement=json.dumps(value)
            )
        case RestoreMessage(step, position):
            then = draft.session.turn(step)
            said = then.messages[position]
            source = Culprit(
                action="restore", role=said.role.value, content=said.content, step=step, position=position
            )
            if then.agent_name != turn.agent_name:
                return replace(source, action="add", agent=then.agent_name)
            same = (
                each.culprit
                for each in departed
                if each.edits == (edit,) or each.culprit.content == said.content
            )
            return replace(source, left_at=next((culprit.left_at for culprit in same), None))
    return None


def _tokens_of(culprit: Culprit, draft: Draft) -> int:
    count = draft.turn.context.counter.count
    if culprit.action in ("add", "restore"):
        return count(culprit.content)
    return count(culprit.replacement or "") - count(culprit.content)
