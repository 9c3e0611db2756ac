"""What changed in the context between two steps, and at which step each change happened."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from context_time_machine.analysis.changes.trace import Trace
from context_time_machine.analysis.changes.words import Words, diff_words
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.neutral import Role


@dataclass(frozen=True, slots=True)
class Placed:
    """A message at `position` in one of the two contexts. It came or left at `step`."""

    message: Message
    position: int
    step: int

    def to_dict(self) -> Json:
        return self.message.to_dict() | {"position": self.position, "step": self.step}


@dataclass(frozen=True, slots=True)
class Edited:
    """A message in both contexts. It last changed, or moved, at `step`."""

    before: Message
    after: Message
    position_before: int
    position: int
    step: int

    @property
    def words(self) -> list[Words]:
        return diff_words(self.before.content, self.after.content)

    def to_dict(self) -> Json:
        return {
            "role": self.after.role.value,
            "before": self.before.content,
            "after": self.after.content,
            "words": [piece._asdict() for piece in self.words],
            "position_before": self.position_before,
            "position": self.position,
            "step": self.step,
        }


@dataclass(frozen=True, slots=True)
class Setting:
    """A parameter or tool definition that was added, removed or changed, last at `step`."""

    name: str
    change: str
    before: Any
    after: Any
    step: int

    def to_dict(self) -> Json:
        return {name: getattr(self, name) for name in self.__match_args__}


@dataclass(frozen=True, kw_only=True)
class ContextDiff:
    step_before: int
    step_after: int
    added: list[Placed]
    removed: list[Placed]
    changed: list[Edited]
    moved: list[Edited]
    unchanged: int
    # Messages that came and left again in between, and so are in neither context.
    passed_through: int
    tools: list[Setting]
    tools_reordered: bool
    parameters: list[Setting]
    tokens_before: int
    tokens_after: int
    token_source_before: str
    token_source_after: str
    # Messages that one context shows, and the other may have held unseen.
    unknown: list[Placed]
    # Those of the two steps whose input was not logged.
    unlogged_steps: tuple[int, ...]

    @property
    def system_changed(self) -> bool:
        placed = [entry.message for entry in self.added + self.removed]
        return any(message.role is Role.SYSTEM for message in placed + [edit.after for edit in self.changed])

    def to_dict(self) -> Json:
        fields = vars(self) | {"system_changed": self.system_changed}
        fields["token_delta"] = self.tokens_after - self.tokens_before
        return {
            name: [entry.to_dict() for entry in value] if isinstance(value, list) else value
            for name, value in fields.items()
        } | {"unlogged_steps": list(self.unlogged_steps)}


def diff(session: Session, before: int, after: int) -> ContextDiff:
    """Compare the contexts of two steps. Either may be the earlier one."""
    first, last = session.turn(before), session.turn(after)
    if before > after:
        return _reversed(diff(session, after, before))
    path = _path(session, first, last)
    trace = Trace(path)
    old, new = first.messages, last.messages
    in_order = _in_order(trace.pairs)
    kept = [
        Edited(old[a], new[b], a, b, trace.changed_at.get(b, after)) for a, b in sorted(trace.pairs.items())
    ]
    changed = [pair for pair in kept if pair.before.key != pair.after.key]
    moved = [
        pair for pair in kept if pair.before.key == pair.after.key and pair.position_before not in in_order
    ]
    gone = [Placed(old[position], position, step) for position, step in sorted(trace.left.items())]
    came = [Placed(new[position], position, step) for position, step in sorted(trace.came.items())]
    unknown, removed = list[Placed](), list[Placed]()
    for placed in gone:
        may_be_held = last.context.hides_history and placed.message.role is not Role.SYSTEM
        (unknown if may_be_held or last.context.is_unlogged else removed).append(placed)
    unlogged = tuple(dict.fromkeys(turn.turn_number for turn in (first, last) if turn.context.is_unlogged))
    if unlogged:
        # Two fragments that look alike need not be one message.
        unknown += [Placed(edit.before, edit.position_before, after) for edit in changed]
        changed, moved, kept = [], [], [edit for edit in kept if edit.before.key == edit.after.key]
    old_names, new_names = _tools_of(first), _tools_of(last)
    return ContextDiff(
        step_before=before,
        step_after=after,
        added=[] if first.context.is_unlogged else came,
        removed=removed,
        unknown=unknown + came if first.context.is_unlogged else unknown,
        unlogged_steps=unlogged,
        changed=changed,
        moved=moved,
        unchanged=len(kept) - len(changed) - len(moved),
        passed_through=0 if unlogged else trace.passed_through,
        tools=list(_settings(path, _tools_of)),
        tools_reordered=[n for n in old_names if n in new_names] != [n for n in new_names if n in old_names],
        parameters=list(_settings(path, lambda turn: turn.parameters)),
        tokens_before=first.total_tokens,
        tokens_after=last.total_tokens,
        token_source_before=first.token_source,
        token_source_after=last.token_source,
    )


def previous_turn(session: Session, turn: Turn) -> Turn | None:
    """The same agent's step before this one."""
    earlier = reversed(session.turns[: session.turns.index(turn)])
    return next((other for other in earlier if other.agent_name == turn.agent_name), None)


def _path(session: Session, first: Turn, last: Turn) -> list[Turn]:
    """The logged steps by which one context became the other. Other agents' steps are not on the way."""
    between = [
        turn
        for turn in session.turns
        if first.turn_number < turn.turn_number < last.turn_number and not turn.context.is_unlogged
    ]
    arriving = [turn for turn in between if turn.agent_name == last.agent_name] + [last]
    leaving = [
        turn
        for turn in between
        if turn.turn_number < arriving[0].turn_number and turn.agent_name == first.agent_name
    ]
    return [first, *leaving, *arriving]


def _in_order(pairs: dict[int, int]) -> set[int]:
    """The earlier positions of the messages that kept their order."""
    earlier = sorted(pairs)
    matcher = SequenceMatcher(None, earlier, sorted(pairs, key=pairs.__getitem__), autojunk=False)
    return {
        position
        for start, _, size in matcher.get_matching_blocks()
        for position in earlier[start : start + size]
    }


def _tools_of(turn: Turn) -> Json:
    tools: Json = {}
    for tool in turn.tools:
        name, copies = tool.name, 1
        while name in tools:
            copies += 1
            name = f"{tool.name} ({copies})"
        tools[name] = tool.definition
    return tools


def _settings(path: list[Turn], read: Callable[[Turn], Json]) -> Iterator[Setting]:
    def spelled(settings: Json, name: str) -> str | None:
        # As JSON, since Python takes True for 1.
        return json.dumps(settings[name], sort_keys=True) if name in settings else None

    before, after = read(path[0]), read(path[-1])
    for name in before | after:
        final = spelled(after, name)
        lacking = path[0] if name not in before else path[-1] if name not in after else None
        if spelled(before, name) != final and not (lacking and lacking.context.is_unlogged):
            steps = reversed(list(pairwise(path)))
            step = next(
                later.turn_number for earlier, later in steps if spelled(read(earlier), name) != final
            )
            change = "added" if name not in before else "removed" if name not in after else "changed"
            yield Setting(name, change, before.get(name), after.get(name), step)


def _reversed(forward: ContextDiff) -> ContextDiff:
    def edits(found: list[Edited]) -> list[Edited]:
        return [Edited(e.after, e.before, e.position, e.position_before, e.step) for e in found]

    def settings(found: list[Setting]) -> list[Setting]:
        opposite = {"added": "removed", "removed": "added", "changed": "changed"}
        return [Setting(s.name, opposite[s.change], s.after, s.before, s.step) for s in found]

    return replace(
        forward,
        step_before=forward.step_after,
        step_after=forward.step_before,
        added=forward.removed,
        removed=forward.added,
        changed=edits(forward.changed),
        moved=edits(forward.moved),
        tools=settings(forward.tools),
        parameters=settings(forward.parameters),
        tokens_before=forward.tokens_after,
        tokens_after=forward.tokens_before,
        token_source_before=forward.token_source_after,
        token_source_after=forward.token_source_before,
    )
