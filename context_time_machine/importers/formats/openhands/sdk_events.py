"""The events of OpenHands' SDK, version 1. They form a tree, and a step is given the path to it."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.openhands.actions import shell_output
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.place import Place
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedStep, Remark, ToolUse
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import Transcript, without_input
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.usage import read_counts, whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_RESULTS = ("ObservationEvent", "UserRejectObservation", "AgentErrorEvent")
_SENT = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "CondensationSummaryEvent", *_RESULTS)
_ERRORS = ("ConversationErrorEvent", "ServerErrorEvent")
_NEVER_SENT = (
    *("CondensationRequest", "ConversationStateUpdateEvent", "PauseEvent", "InterruptEvent", "TokenEvent"),
    *("LLMCompletionLogEvent", "StreamingDeltaEvent", "HookExecutionEvent", "SecurityAnalysisEvent"),
    *("ACPToolCallEvent", *_ERRORS),
)
_ROOT = "__root__"
_TERMINALS = ("TerminalObservation", "ExecuteBashObservation")
_LONGEST_OUTPUT, _LONGEST_RESULT = 30_000, 50_000
# The SDK's notice of a cut is longer if it says where the whole was saved, and the folder adds to that.
_NOTICE_LENGTH, _NOTICE_LENGTH_WITH_FILE = 113, 274
# Other models get their reasoning back only as signed blocks or items.
_GIVEN_PLAIN_REASONING = re.compile(r"kimi-k|minimax-m2|deepseek-(reasoner|v4)", re.IGNORECASE)


def is_sdk_event(fields: Json) -> bool:
    return fields.get("kind") in (*_SENT, *_NEVER_SENT, "Condensation")


class _Node(NamedTuple):
    """An event that changes the context, with the position of the one before it on its branch."""

    parent: int | None
    condensation: Json | None = None


class SdkLog:
    def __init__(self, source: Source, holder: Json, events: list[tuple[Json, Place]]) -> None:
        self.error: str | None = None
        self._source, self._events = source, events
        self._transcript = Transcript(source)
        states = [holder, *filter(None, (_state(event) for event, _ in events))]
        settings = [
            as_dict(as_dict(state.get("agent") or state.get("metadata")).get("llm")) for state in states
        ]
        self._model = next(filter(None, (llm.get("model") for llm in settings)), holder.get("llm_model"))
        meters = [meter for state in states for meter in _meters(state)]
        self._counts, self._latencies = (
            {as_text(row.get("response_id")): row for meter in meters for row in dicts(meter.get(name))}
            for name in ("token_usages", "response_latencies")
        )
        # An entry's key is its event's position. Each id leads to the latest event that changed the context.
        self._nodes: dict[int, _Node] = {}
        self._node_at: dict[str, int | None] = {_ROOT: None}
        self._leaf: int | None = None
        # By the id of an action and of its call.
        self._asked: dict[str, tuple[Json, float | None]] = {}

    def happenings(self) -> Iterator[Happening]:
        replies = self._replies()
        for position, (event, place) in enumerate(self._events):
            kind, time = event.get("kind"), place.time(event.get("timestamp"))
            if not is_sdk_event(event):
                raise place.unknown("kind of event", kind)
            self._follow(as_text(event.get("parent_id")))
            if kind in _NEVER_SENT:
                yield from self._aside(event, time)
            else:
                self._nodes[position] = _Node(self._leaf, event if kind == "Condensation" else None)
                self._leaf = position
                if kind == "Condensation":
                    yield from self._condense(position, event, time)
                elif kind == "ActionEvent":
                    yield from self._action(position, replies.get(position, []), time)
                elif kind in _RESULTS:
                    yield from self._result(position, event, place, time)
                else:
                    yield from self._message(position, event, place, time)
            self._node_at[as_text(event.get("id")) or f"unnamed {position}"] = self._leaf
        yield from self._transcript.unanswered()

    def _replies(self) -> dict[int, list[int]]:
        """The actions that came in one reply, by the position of the first."""
        replies: dict[int, list[int]] = {}
        batch: list[int] = []
        for position, (event, _) in enumerate(self._events):
            if event.get("kind") == "ActionEvent":
                response = event.get("llm_response_id")
                if not batch or response != self._events[batch[0]][0].get("llm_response_id"):
                    batch = replies[position] = []
                batch.append(position)
            elif event.get("kind") not in _NEVER_SENT:
                batch = []
        return replies

    def _follow(self, parent_id: str) -> None:
        """An event with no parent follows the one before it."""
        if parent_id and parent_id not in self._node_at:
            self._transcript.facts = replace(self._transcript.facts, lacks_history=True)
        elif parent_id and (leaf := self._node_at[parent_id]) != self._leaf:
            self._leaf, path = leaf, []
            while leaf is not None:
                path.append(leaf)
                leaf = self._nodes[leaf].parent
            keys: list[Hashable] = []
            for position in reversed(path):
                if condensation := self._nodes[position].condensation:
                    keys = self._condensed(keys, position, condensation)
                else:
                    keys.append(position)
            self._transcript.arrange(keys)

    def _message(
        self, position: int, event: Json, place: Place, time: float | None
    ) -> Iterator[ImportedStep]:
        if event["kind"] == "SystemPromptEvent":
            prompt = [event.get("system_prompt"), *filter(None, [event.get("dynamic_context")])]
            message = chat.message("system", _blocks(prompt, place))
            # Newer versions log each tool without its parameters.
            tools = [tool for tool in dicts(event.get("tools")) if "function" in tool]
            self._transcript.parameters, _ = wire.request_parts("chat", {"tools": tools}, None)
            self._transcript.facts = replace(self._transcript.facts, omits_prompt=tools != event.get("tools"))
        elif event["kind"] == "CondensationSummaryEvent":
            message = chat.message("user", [place.text(event, "summary")])
        else:
            said = place.object(event.get("llm_message"), "llm_message")
            blocks = _blocks(said.get("content"), place) + _blocks(event.get("extended_content"), place)
            if said.get("role") == "assistant":
                yield self._step(self._transcript, event, chat.assistant(blocks, [], _thinking(said)), time)
                message = chat.assistant(blocks, [], self._resent_thinking(said))
            elif said.get("role") in ("user", "system"):
                message = chat.message(said["role"], blocks)
            else:
                raise place.unknown("role", said.get("role"))
        self._transcript.put(position, [message], time=time)

    def _action(self, position: int, batch: list[int], time: float | None) -> Iterator[ImportedStep]:
        event, place = self._events[position]
        call = _call(event, place)
        self._asked |= dict.fromkeys((as_text(event.get("id")), call["id"]), (call, time))
        messages = []
        if batch:
            blocks = [block for at in batch for block in _blocks(self._events[at][0].get("thought"), place)]
            calls = [_call(*self._events[at]) for at in batch]
            yield self._step(self._transcript, event, chat.assistant(blocks, calls, _thinking(event)), time)
            messages = [chat.assistant(blocks, calls, self._resent_thinking(event))]
        self._transcript.put(position, messages, time=time)

    def _result(self, position: int, event: Json, place: Place, time: float | None) -> Iterator[ToolUse]:
        asked = self._asked.get(as_text(event.get("action_id") or event.get("tool_call_id")))
        observation, is_partial = as_dict(event.get("observation")), False
        if event["kind"] == "AgentErrorEvent":
            blocks: list[chat.Block] = [place.text(event, "error")]
        elif event["kind"] == "UserRejectObservation":
            blocks = [f"Action rejected: {as_text(event.get('rejection_reason'))}"]
        else:
            blocks, is_partial = _observed(place.object(event.get("observation"), "observation"), place)
        blocks += _blocks(event.get("extended_content"), place)
        blocks = [_clipped(block, _LONGEST_RESULT) if isinstance(block, str) else block for block in blocks]
        call_id = event.get("tool_call_id") or (asked and asked[0]["id"])
        self._transcript.put(position, [chat.tool_result(call_id, blocks)], time=time, is_partial=is_partial)
        if asked:
            call, started = asked
            has_failed = event["kind"] != "ObservationEvent" or observation.get("is_error")
            yield ToolUse(
                name=call["function"]["name"],
                arguments=embedded(call["function"]["arguments"]),
                result=flatten(blocks),
                error=flatten(blocks) if has_failed else None,
                agent=self._transcript.agent,
                started=started,
                ended=time,
            )

    def _condense(self, position: int, event: Json, time: float | None) -> Iterator[ImportedStep]:
        summary = as_text(event.get("summary"))
        if summary and as_text(event.get("llm_response_id")) in self._counts.keys() - {""}:
            yield self._step(without_input(self._source, "condenser"), event, chat.assistant([summary]), time)
        self._transcript.revise(position, [chat.message("user", [summary])])
        self._transcript.arrange(self._condensed(self._transcript.keys, position, event))
        self._transcript.mark_compacted()
        self._transcript.clock = time

    def _condensed(self, keys: list[Hashable], position: int, event: Json) -> list[Hashable]:
        ids = (as_text(one).removesuffix("-summary") for one in as_list(event.get("forgotten_event_ids")))
        forgotten = set(ids)
        has_summary = event.get("summary") is not None and event.get("summary_offset") is not None

        def is_kept(key: Hashable) -> bool:
            if not isinstance(key, int):
                return True
            # A summary takes in the one before it, whose id the first versions did not log.
            is_replaced = has_summary and self._nodes[key].condensation is not None
            return not is_replaced and as_text(self._events[key][0].get("id")) not in forgotten

        kept = list(filter(is_kept, keys))
        if has_summary:
            kept.insert(self._events[position][1].number(event["summary_offset"], "summary_offset"), position)
        return kept

    def _aside(self, event: Json, time: float | None) -> Iterator[Happening]:
        if event["kind"] in _ERRORS:
            self.error = as_text(event.get("detail") or event.get("code")) or event["kind"]
            yield Remark(text=f"Error: {self.error}", started=time)
        elif event["kind"] == "ACPToolCallEvent":
            # Another program made the model's calls, and only told OpenHands of them.
            self._transcript.facts = replace(self._transcript.facts, lacks_history=True)
            if event.get("status") in ("completed", "failed"):
                output = event.get("raw_output")
                yield ToolUse(
                    name=as_text(event.get("tool_kind") or event.get("title")),
                    arguments=event.get("raw_input"),
                    result=output,
                    error=(as_text(output) or "failed") if event["status"] == "failed" else None,
                    agent=self._transcript.agent,
                    started=time,
                )

    def _step(self, transcript: Transcript, event: Json, reply: Json, time: float | None) -> ImportedStep:
        self.error = None
        response = as_text(event.get("llm_response_id"))
        counts = self._counts.get(response, {}) if response else {}
        latency = self._latencies.get(response, {}).get("latency") if response else None
        transcript.facts = replace(transcript.facts, window=whole(counts.get("context_window")))
        return transcript.step(
            reply,
            model=counts.get("model") or self._model,
            usage=read_counts(counts),
            started=time - latency if time and isinstance(latency, float) and 0 < latency < time else None,
            ended=time,
        )

    def _resent_thinking(self, said: Json) -> str:
        is_signed = said.get("thinking_blocks") or said.get("responses_reasoning_item")
        return _thinking(said) if is_signed or _GIVEN_PLAIN_REASONING.search(as_text(self._model)) else ""


def _state(event: Json) -> Json:
    """A server reports the conversation's state among its events, whole or a field at a time."""
    if event.get("kind") != "ConversationStateUpdateEvent":
        return {}
    key = as_text(event.get("key"))
    return as_dict(event.get("value")) if key == "full_state" else {key: event.get("value")}


def _meters(state: Json) -> list[Json]:
    by_use = as_dict(as_dict(state.get("stats")).get("usage_to_metrics"))
    return dicts([state.get("metrics"), *by_use.values()])


def _call(event: Json, place: Place) -> Json:
    logged = as_dict(event.get("tool_call"))
    arguments = (as_dict(logged.get("function")) or logged).get("arguments")
    if arguments is None:
        arguments = {name: value for name, value in as_dict(event.get("action")).items() if name != "kind"}
    call_id = event.get("tool_call_id") or logged.get("id") or event.get("id")
    return chat.tool_call(call_id, place.text(event, "tool_name"), arguments)


def _thinking(said: Json) -> str:
    item = as_dict(said.get("responses_reasoning_item"))
    texts = [
        *(block.get("thinking") for block in dicts(said.get("thinking_blocks"))),
        *as_list(item.get("summary")),
    ]
    return "\n".join(filter(None, map(as_text, texts))) or as_text(said.get("reasoning_content"))


def _blocks(content: Any, place: Place) -> list[chat.Block]:
    if isinstance(content, str):
        return [content]
    blocks: list[chat.Block] = []
    for part, within in place.objects(content, "part"):
        if part.get("type") == "image":
            blocks += [chat.media("image", url) for url in as_list(part.get("image_urls"))]
        elif part.get("type", "text") == "text":
            blocks.append(within.text(part, "text"))
        else:
            raise within.unknown("content type", part["type"])
    return blocks


def _observed(observation: Json, place: Place) -> tuple[list[chat.Block], bool]:
    """What the model was given, and whether that was more than the log shows."""
    kind, folder = observation.get("kind"), as_text(observation.get("full_output_save_dir"))
    blocks = _blocks(observation.get("content", observation.get("output")), place)
    fields = {
        name: value for name, value in observation.items() if value and name not in ("kind", "is_error")
    }
    if kind in _TERMINALS:
        blocks = [
            _clipped(
                shell_output(flatten(blocks), as_dict(observation.get("metadata"))), _LONGEST_OUTPUT, folder
            )
        ]
    elif kind == "TaskObservation":
        labels = {"task_id": "Task ID", "subagent": "Subagent", "status": "Status"}
        blocks.insert(
            0, "\n".join(f"{label}: {as_text(observation.get(name))}" for name, label in labels.items())
        )
    elif screenshot := as_text(observation.get("screenshot_data")):
        media_type = "image/jpeg" if screenshot.startswith("/9j/") else "image/png"
        blocks.append(chat.media(media_type, f"data:{media_type};base64,{screenshot}"))
    elif not any(blocks) and fields:
        # A tool may word its own fields for the model, in code that the log does not hold.
        return [as_text(fields)], True
    return ["[An error occurred during execution.]\n"] * bool(observation.get("is_error")) + blocks, False


def _clipped(text: str, limit: int, saved_in: str = "") -> str:
    if len(text) <= limit:
        return text
    head = (limit - _NOTICE_LENGTH + 1) // 2
    notice = _NOTICE_LENGTH_WITH_FILE + len(saved_in) if saved_in else _NOTICE_LENGTH
    return f"{text[:head]}<response clipped>{text[len(text) - max(0, limit - head - notice) :]}"
