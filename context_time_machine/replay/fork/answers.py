"""Answer the tool calls of a direct fork, which has none of the agent's code."""

import asyncio
import inspect
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.paths import replace_folder
from context_time_machine.common.user_code import import_module
from context_time_machine.history.pairing import pair_up
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.editing import RequestEditor, ToolRequest, WireMessage
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.tools.decorator import is_tool, recorded_name, tool
from context_time_machine.records.values.decoder import Instance, describe_exception
from context_time_machine.records.values.encoder import describe_error
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.player.import_guard import importing_without_a_model
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, masked_value_error

# A module's name, a file, or anything that has the functions by name.
Tools = Any
# Given a call's name and arguments, gives its result, or None to stop.
Ask = Callable[[str, str], str | None]

_Key = tuple[str, str]
# Reads a recorded result, and the family that it was sent in. A long run's are too many to hold.
_Result = Callable[[], tuple[WireMessage | str, RequestEditor | None]]


class ToolAnswer(NamedTuple):
    result: WireMessage
    # Whether it is the record's, so that no tool ran.
    is_reused: bool = False


def load_tools(tools: Tools) -> Tools:
    if not isinstance(tools, str | os.PathLike):
        return tools
    with importing_without_a_model(name := os.fspath(tools)):
        return import_module(name, "the tools")


class Answers:
    def __init__(
        self,
        session: Session,
        point: ForkPoint,
        tools: Tools,
        known_secrets: KnownSecrets,
        allow_masks: bool,
    ) -> None:
        self._session = session
        self._point = point
        self._tools = tools
        self._known_secrets = known_secrets
        self._allow_masks = allow_masks
        # The real workspace, which the model knows, and the private copy that the tools work in.
        self.moved_workspace: tuple[str, str] | None = None

    def answer(
        self, call: ToolRequest, dialect: RequestEditor, offered: set[str], ask: Ask | None
    ) -> ToolAnswer | None:
        """`offered` are the tools in the request. None if nobody has an answer."""
        key = _key(call.name, call.arguments)
        # A live model's call has the real secret, where the recorded one has its mask.
        if key not in self._recorded:
            key = _key(call.name, self._known_secrets.mask(call.arguments))
        function = _find_tool(self._tools, call.name)
        # A model may name anything, and a module has more in it than its tools.
        if function is not None and (call.name in offered or key in self._recorded):
            if not callable(function):
                raise BadInput(
                    f"{call.name} in --tools is a {type(function).__name__}, which cannot be called; "
                    "give a plain function of that name"
                )
            text, is_error = self._run(function, call)
            text = replace_folder(text, *self.moved_workspace[::-1]) if self.moved_workspace else text
            return ToolAnswer(dialect.result(call, text, is_error=is_error))
        if recorded := self._recorded.get(key):
            read = recorded.pop(0) if len(recorded) > 1 else recorded[0]
            return ToolAnswer(_rewritten(*read(), call, dialect), is_reused=True)
        typed = ask(call.name, call.arguments) if ask else None
        return None if typed is None else ToolAnswer(dialect.result(call, typed))

    def _run(self, function: Callable[..., Any], call: ToolRequest) -> tuple[str, bool]:
        arguments = (
            replace_folder(call.arguments, *self.moved_workspace) if self.moved_workspace else call.arguments
        )
        spelled = self._known_secrets.reveal_json(arguments.encode(errors="replace"))
        if (masks := self._known_secrets.masks_in(spelled)) and not self._allow_masks:
            raise masked_value_error(masks, f"the tool {call.name}")
        recorded = function if is_tool(function) else tool(function, name=call.name)
        try:
            is_freeform = "custom" in str(call.item.get("type"))
            result = recorded(spelled.decode()) if is_freeform else recorded(**json.loads(spelled or b"{}"))
            if inspect.iscoroutine(result):
                # The caller may have an event loop running, as a notebook does.
                with ThreadPoolExecutor(1) as pool:
                    result = pool.submit(asyncio.run, result).result()
            return _as_result(list(result) if inspect.isgenerator(result) else result), False
        except Exception as error:
            return describe_exception(describe_error(error, with_traceback=False)), True

    @cached_property
    def _recorded(self) -> dict[_Key, list[_Result]]:
        """For each call, this agent's results from the fork point on, in order, or else any other."""
        later: defaultdict[_Key, list[_Result]] = defaultdict(list)
        earlier: dict[_Key, list[_Result]] = {}
        index = self._session.index
        for number in index.record.numbers.tools:
            run = index.tool_run(number)
            with suppress(TypeError, ValueError):
                if run.status == "complete" and not run.yielded:
                    _as_result(run.result)
                    earlier[_key(run.name, json.dumps(run.arguments))] = [partial(self._returned, number)]
        agent = self._session.turn(self._point.step).agent_name
        # What the model was told comes before what the function returned, which the agent may have reworded.
        for step, call, from_the_end in self._results_in_messages():
            key, result = _key(call.name, call.arguments), partial(self._told, step, from_the_end)
            if step > self._point.step and self._session.turn(step).agent_name == agent:
                later[key].append(result)
            elif step <= self._point.step or key not in earlier:
                earlier[key] = [result]
        return earlier | later

    def _returned(self, tool_call: int) -> tuple[str, None]:
        return _as_result(self._session.index.tool_run(tool_call).result), None

    def _told(self, step: int, from_the_end: int) -> tuple[WireMessage, RequestEditor]:
        dialect = FAMILIES[self._session.turn(step).api].editor
        entries = self._new_entries(step, dialect, set())
        return [entry for entry in entries if entry.answers is not None][from_the_end], dialect

    def _results_in_messages(self) -> Iterator[tuple[int, ToolRequest, int]]:
        """Each result once: the step that first sent it, its call, and its place among that step's."""
        seen: set[tuple[str, _Key]] = set()
        asked: dict[str, ToolRequest] = {}
        read: set[int] = set()
        for turn in self._session.turns:
            dialect = FAMILIES[turn.api].editor
            entries = self._new_entries(turn.turn_number, dialect, read)
            pairs = pair_up(entries)
            results = [index for index, entry in enumerate(entries) if entry.answers is not None]
            for from_the_end, index in enumerate(results, -len(results)):
                own = {call.id: call for call in entries[pairs[index]].calls} if index in pairs else asked
                if call := own.get(entries[index].answers or ""):
                    identity = (call.id, _key(call.name, call.arguments))
                    if identity not in seen:
                        seen.add(identity)
                        yield turn.turn_number, call, from_the_end
            # With history on the server, a result is sent without its call.
            replied = dialect.entries(dialect.reply_items(as_dict(turn.response)))
            asked |= {call.id: call for entry in replied for call in entry.calls}

    def _new_entries(self, step: int, dialect: RequestEditor, read: set[int]) -> list[WireMessage]:
        """A request's history from its first message that is not among the lines `read`, which gains it."""
        record = self._session.record
        call = record.attempts[step][0]
        lines = record.snapshot(call).lists.get(dialect.family.history_field, [])
        first = next((at for at, line in enumerate(lines) if line not in read), len(lines))
        read.update(lines[first:])
        if first:
            entries = dialect.entries(map(record.message, lines[first:]))
            if len(pair_up(entries)) == sum(entry.answers is not None for entry in entries):
                return entries
        return dialect.history(as_dict(self._point.bodies.parsed(call, as_sent=True)))


def _key(name: str, arguments: str) -> _Key:
    return name, canonical_arguments(arguments)


def _rewritten(
    result: WireMessage | str, source: RequestEditor | None, call: ToolRequest, dialect: RequestEditor
) -> WireMessage:
    """The recorded result, as the answer to another call. Within one family it keeps its images."""
    if isinstance(result, str):
        return dialect.result(call, result)
    part = result.said.parts[0]
    answer = dialect.result(call, part.text, is_error=part.is_error)
    return dialect.with_result_of(answer, result) if source is dialect else answer


def _as_result(value: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, Instance):
            return item.fields or (item.args[0] if len(item.args) == 1 else item.args)
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        if isinstance(item, set | frozenset):
            return list(item)
        return item.model_dump(mode="json") if hasattr(item, "model_dump") else str(item)

    return value if isinstance(value, str) else json.dumps(value, default=plain)


def _find_tool(tools: Any, name: str) -> Any:
    """What `tools` has under that name, or None. It may be something that cannot be called."""
    is_mapping = isinstance(tools, Mapping)
    plain = tools.get(name) if is_mapping else getattr(tools, name, None)
    if tools is None or (is_mapping and plain is not None):
        return plain
    declared, of_frameworks = {}, []
    for key, member in tools.items() if is_mapping else inspect.getmembers_static(tools):
        # A module may hold proxies, which raise when they are looked at.
        with suppress(Exception):
            if recorded_name(member) == name:
                declared[key] = member if is_mapping else getattr(tools, key)
            elif vars(member).get("name") == name and "description" in vars(member):
                of_frameworks.append(member)
    if name in declared:
        return plain
    if len(set(declared.values())) > 1:
        raise BadInput(f"--tools has several tools named {name} ({', '.join(declared)}); keep one of them")
    candidates = (*declared.values(), plain, *of_frameworks)
    return next((candidate for candidate in candidates if candidate is not None), None)
