"""Every tool call of a run, with its result."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, tee
from typing import Any
from weakref import WeakKeyDictionary

from context_time_machine.analysis.actions.arguments import parse_arguments, shell_command_in
from context_time_machine.analysis.actions.commands import answers_by_exit_code, main_program, speaks_of_tests
from context_time_machine.analysis.actions.effects import StateChange, is_thought, state_change
from context_time_machine.analysis.actions.failures import (
    has_exit_code_1,
    says_it_failed,
    says_it_was_refused,
    says_tests_failed,
)
from context_time_machine.analysis.actions.new_messages import new_messages_by_step
from context_time_machine.analysis.actions.verbs import is_for_notes
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.files.history import FileHistory
from context_time_machine.analysis.session.index import RecordIndex
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.neutral import Part
from context_time_machine.providers.shapes import as_dict, as_text


@dataclass(frozen=True, slots=True)
class ActionResult:
    text: str
    is_error: bool
    # The first step that was given it, and its position there. None if no request shows it.
    step: int | None = None
    position: int | None = None


class ToolAction:
    """One tool call. Whatever takes work is worked out when it is first asked for."""

    def __init__(self, owner: "_StepActions", call: Part, *, is_in_reply: bool = True) -> None:
        self._owner = owner
        # The step whose reply asked for it.
        self.step = owner.turn.turn_number
        self.agent = owner.agent
        self.name = call.name or ""
        self.call_id = call.call_id
        # The arguments as they were recorded.
        self.text = call.text
        self.is_hosted = call.is_hosted
        # False if the agent's code ran a tool on a reply that has no calls, as with commands in prose.
        self.is_in_reply = is_in_reply
        self.shown_result: ActionResult | None = None
        # Its agent's next request brought nothing new.
        self.is_retried = False

    @cached_property
    def arguments(self) -> Any:
        """Mostly a dict. Arguments that are not JSON are a text."""
        return parse_arguments(self.text)

    @cached_property
    def key(self) -> tuple[str, str]:
        """Equal for the very same call, however its arguments are spaced and ordered."""
        return self.name, canonical_arguments(self.text)

    @cached_property
    def program(self) -> str:
        """What a shell was told to run. Empty for other tools."""
        return main_program(shell_command_in(self.arguments))

    @cached_property
    def definition(self) -> ToolDefinition | None:
        return next((tool for tool in self._owner.turn.context.tools if tool.name == self.name), None)

    @property
    def run(self) -> ToolRun | None:
        return self._owner.runs.get(self)

    @cached_property
    def result(self) -> ActionResult | None:
        """What the model was given, or else what the tool returned. None if the record has neither."""
        if self.shown_result or not (run := self.run) or run.status == "unfinished":
            return self.shown_result
        return ActionResult(run.error or as_text(run.to_dict()["result"]), run.status == "error")

    @property
    def result_step(self) -> int:
        """The first step that was given the result, or else the call's own."""
        return self.result.step if self.result and self.result.step else self.step

    @cached_property
    def failed(self) -> bool:
        """False too if there is no result."""
        if self.result is None:
            return False
        text = self.result.text
        # A tool that fetches a test report has not failed because the tests did.
        if self.runs_tests and says_tests_failed(text) and (self.program or self.effect.changes is not False):
            return True
        if self.program and has_exit_code_1(text) and answers_by_exit_code(shell_command_in(self.arguments)):
            return False
        if (
            self.result.is_error
            or (self.run is not None and self.run.status == "error")
            or says_it_failed(text)
        ):
            return True
        return says_it_was_refused(text, f"{self.name} {self.text}") and bool(self.effect.changes)

    @property
    def runs_tests(self) -> bool:
        return speaks_of_tests(self.program or self.name)

    @property
    def is_note(self) -> bool:
        """It writes something down, and is seldom what the task is about."""
        return is_for_notes(self.name)

    @property
    def was_discarded(self) -> bool:
        """The agent ran nothing, and asked the model again."""
        return self.is_retried and not self.is_hosted and self.result is None

    @property
    def is_thought(self) -> bool:
        return is_thought(self.name, self.arguments)

    @cached_property
    def effect(self) -> StateChange:
        """Whether such a call changes state. One that `failed` may have changed nothing."""
        definition = self.definition.definition if self.definition else None
        calls = self.run.system_calls if self.run else []
        return state_change(self.name, self.arguments, definition, calls, self._owner.paths_changed_by(self))

    def __repr__(self) -> str:
        return f"ToolAction({self.step}, {self.name}({self.text[:60]}))"


class _StepActions:
    """The calls of one reply, and the recorded tool runs that carried them out."""

    def __init__(self, turn: Turn, index: RecordIndex, files: FileHistory) -> None:
        self.turn, self.agent = turn, turn.agent_name
        self._index, self._files = index, files
        parts = [part for message in turn.reply for part in message.parts]
        self.actions = [ToolAction(self, part) for part in parts if part.kind == "tool_call"]
        hosted = {part.call_id: part for part in parts if part.kind == "tool_result"}
        for action in self.actions if hosted else ():
            if result := hosted.get(action.call_id):
                action.shown_result = ActionResult(result.text, result.is_error)
        if all(action.is_hosted for action in self.actions):
            self.runs = {self._action_for(run): run for run in self._outer_runs()}
            self.actions += self.runs

    @cached_property
    def runs(self) -> dict[ToolAction, ToolRun]:
        """By name and arguments, since parallel calls start in any order, and then by name alone."""
        free, found = self._outer_runs(), dict[ToolAction, ToolRun]()
        own = [action for action in self.actions if not action.is_hosted]
        if len(own) == len(free) == 1:
            return {own[0]: free[0]}
        given = {run: run.to_dict()["arguments"] for run in free}
        for is_strict in (True, False):
            for action in (action for action in own if action not in found):
                wanted = as_dict(action.arguments).items() if is_strict else ()
                named = (run for run in free if run.name.rpartition(".")[2] == action.name.rpartition(".")[2])
                if run := next((r for r in named if all(given[r].get(k) == v for k, v in wanted)), None):
                    found[action] = run
                    free.remove(run)
        return found

    def paths_changed_by(self, action: ToolAction) -> list[str]:
        """Only those that no other call of the step can have changed."""
        if not self._files.exists or not (run := action.run):
            return []
        if sum(other.name == run.name for other in self.runs.values()) > 1:
            return []
        return [change.path for change in self._files.changes(action.step) if change.tool == run.name]

    def _outer_runs(self) -> list[ToolRun]:
        """Without the tools that another tool called."""
        record = self._index.record
        calls = record.numbers.step_tools.get(self.turn.turn_number, [])
        outer = (call for call in calls if record.tool_run(call).start.parent not in calls)
        return list(map(self._index.tool_run, outer))

    def _action_for(self, run: ToolRun) -> ToolAction:
        arguments = json.dumps(run.to_dict()["arguments"], ensure_ascii=False)
        return ToolAction(self, Part("tool_call", arguments, run.name), is_in_reply=False)


class _Waiting:
    """The calls whose results no request has shown yet."""

    def __init__(self) -> None:
        # An id may be missing or used again, so it stands for the agent's latest reply that has it.
        self._by_agent: dict[tuple[str, str | None], list[ToolAction]] = {}
        self._by_call: dict[tuple[str | None, str | None, str], ToolAction] = {}

    def add(self, actions: list[ToolAction]) -> None:
        for action in actions:
            if action.is_in_reply and not action.shown_result:
                key = (action.agent, action.call_id)
                earlier = self._by_agent.get(key)
                self._by_agent[key] = (
                    [*earlier, action] if earlier and earlier[0].step == action.step else [action]
                )
                self._by_call[action.call_id, action.name, action.text] = action

    def answer(self, turn: Turn, came: list[tuple[int, Message]]) -> None:
        calls: dict[str | None, Part] = {}
        results: dict[str | None, list[ActionResult]] = {}
        for position, message in came:
            for part in message.parts:
                if part.kind == "tool_call":
                    calls[part.call_id], results[part.call_id] = part, []
                elif part.kind == "tool_result":
                    result = ActionResult(part.text, part.is_error, turn.turn_number, position)
                    results.setdefault(part.call_id, []).append(result)
        for call_id, found in results.items():
            waiting = self._by_agent.pop((turn.agent_name, call_id), []) if found else []
            # After a hand-off, another agent is the first to be given the result.
            if not waiting and (call := calls.get(call_id)):
                action = self._by_call.get((call_id, call.name, call.text))
                waiting = [action] if action and not action.shown_result else []
            for action, result in zip(waiting, found, strict=False):
                action.shown_result = action.shown_result or result


_KNOWN: WeakKeyDictionary[Session, list[ToolAction]] = WeakKeyDictionary()


def actions_of(session: Session) -> list[ToolAction]:
    """Of all agents, by step, and within a step as the reply has them. Made once for a session."""
    if session not in _KNOWN:
        actions, waiting, latest = list[ToolAction](), _Waiting(), dict[str, list[ToolAction]]()
        every = (_StepActions(turn, session.index, session.file_history) for turn in session.turns)
        # No context before the first call can hold a result.
        steps, ahead = tee(dropwhile(lambda step: not step.actions, every))
        for step, (turn, came) in zip(steps, new_messages_by_step(step.turn for step in ahead), strict=True):
            for action in () if came else latest.get(step.agent, ()):
                action.is_retried = True
            waiting.answer(turn, came)
            waiting.add(step.actions)
            latest[step.agent] = step.actions
            actions += step.actions
        _KNOWN[session] = actions
    return _KNOWN[session]
