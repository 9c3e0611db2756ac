"""The actions and observations of OpenHands before version 1."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.place import Place
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedStep, Remark, ToolUse
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import Transcript, unused_name, without_input
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.usage import read_counts, usage_in, whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN

_TOOLS = (
    *("run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive", "call_tool_mcp"),
    *("delegate", "think", "task_tracking"),
)
_RESULTS = (*_TOOLS, "mcp", "download", "condense", "error", "user_rejected")
# These are no part of the agent's history. The silent ones are, and so count towards a summary's offset.
_OUTSIDE_HISTORY = ("null", "change_agent_state", "agent_state_changed", "condensation_request", "initialize")
_SILENT = ("recall", "loop_detection", "loop_recovery", "reject", "start", "pause", "resume", "stop")
# These edit each request, and log nothing.
_UNLOGGED_CONDENSERS = ("observation_masking", "browser_output_masking", "recent")
_RECALLED = (
    *("repo_name", "repo_directory", "repo_branch", "repo_instructions", "working_dir", "runtime_hosts"),
    *("additional_agent_instructions", "custom_secrets_descriptions", "date", "conversation_instructions"),
)
_COUNTS = ("prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens")
_INLINE_IMAGE = re.compile(r"^.*!\[image\]\(data:image/png;base64,.*$", re.MULTILINE)
_LONGEST_RESULT = 30_000
_SUMMARY = "summary"


def is_action_event(fields: Json) -> bool:
    is_action = isinstance(fields.get("action"), str) and isinstance(fields.get("args"), dict)
    is_observation = isinstance(fields.get("observation"), str) and "extras" in fields
    return (is_action or is_observation) and bool(fields.keys() & {"source", "message"})


@dataclass
class _Exchange:
    """A reply that calls tools. It enters the context only once every call has its result."""

    reply: Json
    started: float | None
    actions: list[int] = field(default_factory=list)
    # By call id: the position of the result, and its message.
    results: dict[str, tuple[int, Json]] = field(default_factory=dict)


class ActionLog:
    """An entry's key is the position of its event."""

    def __init__(self, source: Source, holder: Json, events: list[tuple[Json, Place]]) -> None:
        self.error: str | None = None
        self._source, self._events = source, events
        about = as_dict(holder.get("metadata"))
        settings = as_dict(about.get("llm_config"))
        self._model = settings.get("model") or next(
            filter(None, (_response(one).get("model") for one, _ in events)), None
        )
        self._limit = whole(settings.get("max_message_chars")) or _LONGEST_RESULT
        condenser = as_dict(about.get("condenser_config"))
        for kind in (one.get("type") for one in dicts([condenser, *as_list(condenser.get("condensers"))])):
            if kind in _UNLOGGED_CONDENSERS:
                raise events[0][1].error(
                    f"was run with the condenser {kind!r}, which does not log what it hides, so what "
                    "the model saw cannot be shown"
                )
        # The agent that is at work is last, after those that delegated to it.
        self._agents = [Transcript(source)]
        self._names = {MAIN}
        self._by_response: dict[str, _Exchange] = {}
        # By the id of a call, and of its action: the exchange and the call.
        self._by_call: dict[str, tuple[_Exchange, Json]] = {}
        self._by_entry: dict[Hashable, _Exchange] = {}
        self._recalled: set[str] = set()
        # The run's token counts so far. None after a call whose share of them is unknown.
        self._spent: dict[str, int] | None = dict.fromkeys(_COUNTS, 0)

    def happenings(self) -> Iterator[Happening]:
        for position, (event, place) in enumerate(self._events):
            kind, time = event.get("action") or event.get("observation"), place.time(event.get("timestamp"))
            details = as_dict(event.get("args" if "action" in event else "extras"))
            if kind == "agent_state_changed" and details.get("agent_state") == "error":
                self.error = as_text(details.get("reason")) or "The agent stopped with an error."
                yield Remark(text=f"Error: {self.error}", started=time)
            if kind in _OUTSIDE_HISTORY or details.get("hidden"):
                continue
            if "action" in event:
                yield from self._action(position, event, place, time)
            else:
                yield from self._observation(position, event, place, time)
        yield from self._agents[0].unanswered()

    def _action(self, position: int, event: Json, place: Place, time: float | None) -> Iterator[Happening]:
        kind, arguments, transcript = (
            event["action"],
            place.object(event.get("args"), "args"),
            self._agents[-1],
        )
        is_users, messages = event.get("source") == "user", []
        if kind == "condensation":
            yield from self._condense(event, arguments, time)
            return
        if kind == "system":
            messages = [chat.message("system", [place.text(arguments, "content")])]
            transcript.parameters, _ = wire.request_parts("chat", {"tools": arguments.get("tools")}, None)
            transcript.facts = replace(transcript.facts, omits_prompt=not transcript.parameters)
        elif kind in ("message", "finish"):
            blocks = _said(event, place)
            messages = [chat.message("user" if is_users else "assistant", blocks)]
            if not is_users:
                ending = arguments.get("final_thought") or as_dict(arguments.get("outputs")).get("content")
                yield self._step(
                    transcript, event, _reply(event) or chat.assistant([*blocks, as_text(ending)]), time
                )
        elif kind in _TOOLS and is_users and not event.get("tool_call_metadata"):
            command = f"User executed the command:\n{as_text(arguments.get('command'))}"
            messages = [chat.message("user", [command if kind == "run" else f"{kind} {as_text(arguments)}"])]
        elif kind in _TOOLS:
            yield from self._tool_call(position, event, time)
        elif kind not in _SILENT:
            raise place.unknown("action", kind)
        transcript.put(position, messages, time=time)
        if kind == "delegate":
            name = unused_name(as_text(arguments.get("agent")) or "delegate", self._names)
            self._agents.append(Transcript(self._source, name))

    def _tool_call(self, position: int, event: Json, time: float | None) -> Iterator[ImportedStep]:
        about, arguments = as_dict(event.get("tool_call_metadata")), event["args"]
        call_id = as_text(about.get("tool_call_id")) or f"call-{position}"
        response = as_text(_response(event).get("id"))
        exchange = self._by_response.get(response) if response else None
        if not (exchange and call_id not in exchange.results and _call_in(exchange.reply, call_id)):
            reply = _reply(event)
            if not (reply and _call_in(reply, call_id)):
                # Early versions log the action, but not the reply that asked for it.
                given = {name: value for name, value in arguments.items() if name != "thought"}
                call = chat.tool_call(call_id, about.get("function_name") or event["action"], given)
                reply = chat.assistant([as_text(arguments.get("thought"))], [call])
            yield self._step(self._agents[-1], event, reply, time)
            exchange = self._by_response[response] = _Exchange(reply, time)
        exchange.actions.append(position)
        keys = (call_id, f"caused by {as_text(event.get('id'))}")
        self._by_call |= dict.fromkeys(keys, (exchange, _call_in(exchange.reply, call_id)))

    def _observation(self, position: int, event: Json, place: Place, time: float | None) -> Iterator[ToolUse]:
        kind = event.get("observation")
        if kind == "delegate" and len(self._agents) > 1:
            self._agents.pop()
        transcript, messages = self._agents[-1], []
        if kind == "recall":
            blocks = self._recall(as_dict(event.get("extras")))
            messages = [chat.message("user", blocks)] if blocks else []
        elif kind in _RESULTS:
            blocks = self._observed(event, place)
            key = as_text(as_dict(event.get("tool_call_metadata")).get("tool_call_id"))
            if found := self._by_call.get(key or f"caused by {as_text(event.get('cause'))}"):
                exchange, call = found
                exchange.results[call["id"]] = (position, chat.tool_result(call["id"], blocks))
                messages = self._finished(position, exchange)
                yield ToolUse(
                    name=call["function"]["name"],
                    arguments=embedded(call["function"]["arguments"]),
                    result=flatten(blocks),
                    error=flatten(blocks) if kind in ("error", "user_rejected") else None,
                    agent=transcript.agent,
                    started=exchange.started,
                    ended=time,
                )
                # The calls of one reply run one after another.
                exchange.started = time
            elif not key:
                heading = "\nObserved result of command executed by user:\n" if kind == "run" else ""
                messages = [chat.message("user", [heading + as_text(blocks[0]), *blocks[1:]])]
        elif kind not in _SILENT:
            raise place.unknown("observation", kind)
        transcript.put(position, messages, time=time)

    def _finished(self, position: int, exchange: _Exchange) -> list[Json]:
        calls = [call["id"] for call in exchange.reply["tool_calls"]]
        if not exchange.results.keys() >= set(calls) or any(
            at in self._by_entry for at, _ in exchange.results.values()
        ):
            return []
        self._by_entry[position] = exchange
        reply = {name: value for name, value in exchange.reply.items() if name != "reasoning_content"}
        return [reply, *(exchange.results[call_id][1] for call_id in calls)]

    def _observed(self, event: Json, place: Place) -> list[chat.Block]:
        kind, text, extras = event["observation"], place.text(event, "content"), as_dict(event.get("extras"))
        if kind == "run":
            text = shell_output(text, as_dict(extras.get("metadata")) or extras)
        elif kind == "run_ipython":
            text = _INLINE_IMAGE.sub("![image](data:image/png;base64, ...) already displayed to user", text)
        elif kind == "delegate":
            text = as_text(as_dict(extras.get("outputs")).get("content", text))
        if len(text) > self._limit and kind not in ("read", "browse"):
            half = self._limit // 2
            text = f"{text[:half]}\n[... Observation truncated due to length ...]\n{text[-half:]}"
        if kind == "error":
            text += "\n[Error occurred in processing last action]"
        elif kind == "user_rejected":
            text = f"OBSERVATION:\n{text}\n[Last action has been rejected by the user]"
        return [text, *_images(extras)]

    def _recall(self, extras: Json) -> list[chat.Block]:
        """The values that OpenHands sets in a template, which the log does not hold."""
        blocks: list[chat.Block] = [
            f"{name}: {as_text(extras[name])}" for name in _RECALLED if extras.get(name)
        ]
        for knowledge in dicts(extras.get("microagent_knowledge")):
            if (name := as_text(knowledge.get("name"))) not in self._recalled:
                self._recalled.add(name)
                blocks.append(as_text(knowledge.get("content")))
        return blocks

    def _condense(self, event: Json, arguments: Json, time: float | None) -> Iterator[ImportedStep]:
        transcript, summary = self._agents[-1], arguments.get("summary")
        listed = {whole(event_id) for event_id in as_list(arguments.get("forgotten_event_ids"))}
        first, last = (arguments.get(f"forgotten_events_{end}_id") for end in ("start", "end"))
        span = range(0) if first is None or last is None else range(whole(first), whole(last) + 1)

        def is_forgotten(key: Hashable) -> bool:
            if not isinstance(key, int):
                return key == _SUMMARY and summary is not None
            event_id = whole(self._events[key][0].get("id"))
            return event_id in listed or event_id in span

        kept = [key for key in transcript.keys if not is_forgotten(key)]
        for key in kept:
            # A call is not sent without its result, nor a result without its call.
            if (exchange := self._by_entry.get(key)) and (
                all(map(is_forgotten, exchange.actions))
                or any(is_forgotten(at) for at, _ in exchange.results.values())
            ):
                transcript.revise(key, [])
        usage = self._share(event)
        if summary is not None:
            transcript.revise(_SUMMARY, [chat.message("user", [as_text(summary)])])
            kept.insert(whole(arguments.get("summary_offset")), _SUMMARY)
            if usage:
                yield without_input(self._source, "condenser").step(
                    chat.assistant([as_text(summary)]), usage=usage, started=transcript.clock, ended=time
                )
        transcript.arrange(kept)
        transcript.mark_compacted()
        transcript.clock = time

    def _step(self, transcript: Transcript, event: Json, reply: Json, time: float | None) -> ImportedStep:
        response, share = _response(event), self._share(event)
        self._model, self.error = response.get("model") or self._model, None
        choice = next(iter(dicts(response.get("choices"))), {})
        usage = usage_in(response) or share
        return transcript.step(
            reply, model=self._model, usage=usage, ended=time, finish_reason=choice.get("finish_reason")
        )

    def _share(self, event: Json) -> Usage | None:
        """An action that is not a tool call has only the run's counts so far."""
        total = as_dict(as_dict(event.get("llm_metrics")).get("accumulated_token_usage"))
        before, self._spent = (
            self._spent,
            {name: whole(total.get(name)) for name in _COUNTS} if total else None,
        )
        if before is None or self._spent is None:
            return None
        return read_counts({name: count - before[name] for name, count in self._spent.items()})


def _response(event: Json) -> Json:
    return as_dict(as_dict(event.get("tool_call_metadata")).get("model_response"))


def _reply(event: Json) -> Json | None:
    said = as_dict(next(iter(dicts(_response(event).get("choices"))), {}).get("message"))
    calls = [
        chat.tool_call(call.get("id"), function.get("name"), function.get("arguments"))
        for call in dicts(said.get("tool_calls"))
        for function in [as_dict(call.get("function"))]
    ]
    thinking = as_text(said.get("reasoning_content"))
    return chat.assistant([flatten(said.get("content"))], calls, thinking) if said else None


def _call_in(reply: Json, call_id: str) -> Json:
    return next((call for call in reply.get("tool_calls", []) if call["id"] == call_id), {})


def _said(event: Json, place: Place) -> list[chat.Block]:
    """Of a `finish`, later steps are given the thought and not the call."""
    arguments = event["args"]
    if event["action"] == "message":
        return [place.text(arguments, "content"), *_images(arguments)]
    texts = (as_text(arguments.get("thought")), flatten((_reply(event) or {}).get("content")))
    return ["\n".join(filter(None, dict.fromkeys(texts)))]


def _images(holder: Json) -> list[Any]:
    urls = as_list(holder.get("image_urls") or holder.get("images_urls"))
    return [chat.media("image", url) for url in urls if url]


def shell_output(output: str, about: Json) -> str:
    """How OpenHands words a command's output for the model. The log keeps the pieces apart."""
    lines = [as_text(about.get("prefix")) + output + as_text(about.get("suffix"))]
    if about.get("working_dir"):
        lines.append(f"[Current working directory: {about['working_dir']}]")
    if about.get("py_interpreter_path"):
        lines.append(f"[Python interpreter: {about['py_interpreter_path']}]")
    if about.get("exit_code") not in (None, -1):
        lines.append(f"[Command finished with exit code {about['exit_code']}]")
    return "\n".join(lines)
