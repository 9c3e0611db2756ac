"""One sample's events. Each `model` event holds the whole of what its call was given."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.place import Place
from context_time_machine.importers.run import Happening, ImportedStep, Remark, ToolUse
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import REBUILT, Transcript, unused_name
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.tool_uses import ToolUses
from context_time_machine.importers.translation.usage import billed_as, read_counts, usage_in
from context_time_machine.providers.content import ENCRYPTED, flatten
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts

# The calls within a span of one of these types have a context of their own.
_OWN_CONTEXT = ("agent", "tool", "handoff", "subtask", "fork", "scorer")

_REFERENCES = ("attachment://", "tc://")


class _Scope:
    """Whose calls a span holds. It takes a name only once it makes one."""

    def __init__(self, name: str, *, is_main: bool = False) -> None:
        self.name, self.is_main = name, is_main
        # By the role of the model, such as a critic's.
        self.transcripts: dict[str, Transcript] = {}


class InspectSample:
    def __init__(self, fields: Json, place: Place, model: Any) -> None:
        self._fields, self._place, self._model = fields, place, model
        # The oldest logs keep both under `transcript`.
        older = as_dict(fields.get("transcript"))
        self._events = fields.get("events") or older.get("events")
        self._attachments = as_dict(fields.get("attachments") or older.get("content"))
        pooled = as_dict(fields.get("events_data")).get("messages") or fields.get("message_pool")
        self._pool = self._messages(pooled, place, "pooled message")
        self._main = _Scope(MAIN, is_main=True)
        self._spans: dict[str, _Scope] = {}
        self._solver: str | None = None
        self._names = {MAIN}
        self._has_steps = False

    def happenings(self) -> Iterator[Happening]:
        yield from self._read(self._events, self._place, self._main)
        if not self._has_steps:
            yield from self._from_messages()

    def _read(self, events: Any, place: Place, outer: _Scope) -> Iterator[Happening]:
        for event, within in place.objects(events, "event"):
            kind, scope = event.get("event"), self._spans.get(as_text(event.get("span_id")), outer)
            if kind == "span_begin":
                parent = self._spans.get(as_text(event.get("parent_id")), outer)
                self._spans[as_text(event.get("id"))] = self._scope(
                    event.get("type"), event.get("name"), parent
                )
            elif kind == "step" and event.get("type") == "scorer":
                # Before spans, a step's events lay between its `begin` and its `end`.
                is_open = event.get("action") == "begin"
                outer = self._scope("scorer", event.get("name"), outer) if is_open else self._main
            elif kind == "model":
                yield self._step(event, within, self._transcript(scope, as_text(event.get("role"))))
            elif kind == "compaction" and "error" not in as_dict(event.get("metadata")):
                self._transcript(scope).mark_compacted()
            elif kind == "sample_limit":
                yield Remark(text=as_text(event.get("message")), started=within.time(event.get("timestamp")))
            elif kind in ("tool", "subtask"):
                if kind == "tool" and not event.get("pending"):
                    yield self._tool_use(event, within, scope)
                inner = self._scope(kind, event.get("function") or event.get("name"), scope)
                yield from self._read(event.get("events"), within, inner)
            elif not isinstance(kind, str) or {"input", "output"} <= event.keys():
                # No other event is given to a model, unless it is a call of a kind that is new.
                raise within.unknown("event", kind)

    def _scope(self, kind: Any, name: Any, parent: _Scope) -> _Scope:
        short = as_text(name).rpartition("/")[2] or as_text(kind)
        self._solver = short if kind == "solver" else self._solver
        # An agent that is itself one of the task's solvers carries on the task's conversation.
        if kind not in _OWN_CONTEXT or (kind == "agent" and parent.is_main and self._solver in (None, short)):
            return parent
        return _Scope(f"scorer:{short}" if kind == "scorer" else short)

    def _transcript(self, scope: _Scope, role: str = "") -> Transcript:
        if role not in scope.transcripts:
            name = role if role and scope.is_main else scope.name
            agent = MAIN if scope.is_main and not role else unused_name(name, self._names)
            scope.transcripts[role] = Transcript(self._place.source, agent, LogFacts())
        return scope.transcripts[role]

    def _step(self, event: Json, place: Place, transcript: Transcript) -> ImportedStep:
        self._has_steps = True
        given = self._input(event, place)
        transcript.show(given)
        output, call = as_dict(event.get("output")), as_dict(event.get("call"))
        provider, _, model = as_text(event.get("model")).partition("/")
        usage = _usage(output, as_dict(call.get("response")))
        transcript.facts = LogFacts(lacks_history=not given)
        if usage and event.get("cache") == "read":
            # Inspect answered from its own cache, and nothing was billed.
            transcript.facts, usage = replace(transcript.facts, stated_tokens=usage.input_tokens), None
        transcript.parameters = self._parameters(event, place)
        error = error_text(event.get("error") or output.get("error"))
        # Until a call ends, its event holds a blank reply.
        choices = [] if event.get("pending") or event.get("error") else dicts(output.get("choices"))
        replies = self._messages([choice.get("message") for choice in choices], place, "reply")
        step = transcript.step(
            None,
            model=as_dict(call.get("request")).get("model") or model or provider,
            usage=billed_as(usage, provider=model and provider, model=output.get("model")),
            started=place.time(event.get("timestamp")),
            ended=place.time(event.get("completed")),
            error=error,
        )
        if replies:
            step.reply = wire.reply_body("chat", replies, as_text(choices[0].get("stop_reason")) or None)
        return step

    def _input(self, event: Json, place: Place) -> list[Json]:
        if event.get("input_refs") is None:
            return self._messages(event.get("input"), place, "message")
        given = []
        refs = event["input_refs"]
        for bounds in refs if isinstance(refs, list) else [refs]:
            ends = [place.number(end, "input_refs") for end in as_list(bounds)]
            if len(ends) != 2 or not ends[0] <= ends[1] <= len(self._pool):
                raise place.error("refers to messages that its sample lacks; export the log again")
            given += self._pool[slice(*ends)]
        return given

    def _parameters(self, event: Json, place: Place) -> Json:
        config, choice = as_dict(event.get("config")), event.get("tool_choice")
        given = config | {"stop": config.get("stop_seqs"), "tools": self._resolved(event.get("tools"), place)}
        if event.get("tools"):
            named = {"type": "function", "function": {"name": as_dict(choice).get("name")}}
            given["tool_choice"] = (
                named if isinstance(choice, dict) else "required" if choice == "any" else choice
            )
        return wire.request_parts("chat", given, None)[0]

    def _tool_use(self, event: Json, place: Place, scope: _Scope) -> ToolUse:
        result = self._resolved(event.get("result"), place)
        if any("type" in part for part in dicts(result)):
            result = flatten(read_content(result, place)[0])
        return ToolUse(
            name=as_text(event.get("function")),
            arguments=self._resolved(event.get("arguments"), place),
            result=result,
            error=error_text(event.get("error")),
            agent=next(iter(scope.transcripts.values())).agent if scope.transcripts else MAIN,
            started=place.time(event.get("timestamp")),
            ended=place.time(event.get("completed")),
        )

    def _from_messages(self) -> Iterator[Happening]:
        """For a sample that was logged without its events."""
        source = self._place.source
        messages = self._messages(self._fields.get("messages"), self._place, "message")
        has_tools = any(message["role"] == "tool" for message in messages)
        transcript = Transcript(source, facts=replace(REBUILT, only_grows=True, omits_prompt=has_tools))
        tools = ToolUses("chat", source.scratch)
        for message in messages:
            if message["role"] == "assistant":
                yield transcript.step(message, model=as_text(self._model).split("/", 1)[-1])
            yield from tools.finished_by(message, None, MAIN)
            transcript.add(message)
        yield from transcript.unanswered()

    def _messages(self, logged: Any, place: Place, noun: str) -> list[Json]:
        return [
            chat_message(self._resolved(item, within), within) for item, within in place.objects(logged, noun)
        ]

    def _resolved(self, value: Any, place: Place) -> Any:
        return resolved(value, self._attachments, place)


def _usage(output: Json, response: Json) -> Usage | None:
    """The provider's own counts say more about the price, such as how long a cache write lasts."""
    usage, raw = read_counts(as_dict(output.get("usage"))), usage_in(response)
    return (
        raw
        if raw and usage and raw[:2] == usage[:2]
        else billed_as(usage, service_tier=response.get("service_tier"))
    )


def resolved(value: Any, attachments: Json, place: Place) -> Any:
    """A long text is stored once for its sample, and referred to wherever it occurs."""
    if isinstance(value, dict):
        return {name: resolved(item, attachments, place) for name, item in value.items()}
    if isinstance(value, list):
        return [resolved(item, attachments, place) for item in value]
    if not (isinstance(value, str) and value.startswith(_REFERENCES)):
        return value
    if (key := value.partition("://")[2]) in attachments:
        return attachments[key]
    if key.isalnum():
        raise place.error(
            f"refers to the attachment {key[:60]!r}, which its sample lacks; export the log again"
        )
    return value


def chat_message(logged: Json, place: Place) -> Json:
    role = logged.get("role")
    blocks, thinking = read_content(logged.get("content"), place)
    if role == "assistant":
        calls = [
            chat.tool_call(call.get("id"), within.text(call, "function"), call.get("arguments"))
            for call, within in place.objects(logged.get("tool_calls"), "tool call")
        ]
        return chat.assistant(blocks, calls, thinking or as_text(logged.get("reasoning")))
    if role == "tool":
        error = error_text(logged.get("error") or logged.get("tool_error"))
        return chat.tool_result(logged.get("tool_call_id"), [f"Error: {error}"] if error else blocks)
    if role not in ("system", "user"):
        raise place.unknown("role", role)
    return chat.message(role, [thinking, *blocks])


def error_text(error: Any) -> str | None:
    return as_text(as_dict(error).get("message") or error) or None


def read_content(content: Any, place: Place) -> tuple[list[chat.Block], str]:
    """Its blocks, and its reasoning."""
    if not isinstance(content, list):
        return [place.text({"content": content}, "content")], ""
    blocks: list[chat.Block] = []
    thoughts = []
    for part, within in place.objects(content, "part"):
        kind = part.get("type")
        if kind == "text":
            blocks.append(within.text(part, "text"))
        elif kind == "reasoning":
            readable = "" if part.get("redacted") else within.text(part, "reasoning")
            thoughts.append(readable or as_text(part.get("summary")) or ENCRYPTED)
        elif kind in ("image", "audio", "video", "document"):
            blocks.append(chat.media(kind, within.text(part, kind), part.get("filename")))
        elif kind == "tool_use":
            # The provider ran it, and Chat has no place for such a call.
            outcome = as_text(part.get("error") or part.get("result"))
            blocks.append(f"[{as_text(part.get('name'))}] {as_text(part.get('arguments'))}\n{outcome}")
        elif kind == "data":
            blocks.append({"type": "data", "data": part.get("data")})
        else:
            raise within.unknown("content type", kind)
    return blocks, "\n".join(thoughts)
