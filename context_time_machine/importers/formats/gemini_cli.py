"""Gemini CLI's sessions: one JSON document, or lines that add, rewrite and remove messages."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.place import Place, first_objects
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedRun, ImportedStep, Remark, ToolUse
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import REBUILT, Transcript, reply_body, unused_name
from context_time_machine.importers.translation.usage import read_counts
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LACKS_CALLS

_PRODUCER = "Gemini CLI"
_NOTICES = ("info", "warning", "error")
_SUMMARY_TAG, _MASK_TAG = "<state_snapshot>", "<tool_output_masked>"
_PART_LABELS = frozenset({"thought", "thoughtSignature", "callIndex"})
_ABOUT = ("sessionId", "projectHash", "startTime", "kind", "summary", "directories")


def recognises(source: Source) -> bool:
    return any(
        _is_header(fields)
        or _is_saved_chat(fields)
        or any(record.get("type") == "gemini" for record in _records_in(fields))
        for fields in first_objects(source)
    )


def read(source: Source) -> Iterator[ImportedRun | Json]:
    if any(map(_is_saved_chat, first_objects(source))):
        yield from ({"messages": fields.get("history")} for fields, _ in source.objects())
        return
    for session in _sessions(source):
        sessions = _with_sub_agents(source, session)
        about = session.about
        yield ImportedRun(
            happenings=agent_logs.by_time(member.happenings() for member in sessions),
            # Older versions begin another file under the same session id after a compression.
            id=" ".join(as_text(about.get(name)) for name in ("sessionId", "startTime")).strip() or None,
            name=as_text(about.get("summary")) or None,
            metadata=about,
            error=session.error,
        )


class _Parts(NamedTuple):
    blocks: list[chat.Block]
    calls: list[Json]
    results: list[Json]


class _Session:
    def __init__(self, source: Source, agent: str) -> None:
        self.about: Json = {}
        self.error: str | None = None
        # The names of those that it started, by their ids.
        self.sub_agents: dict[str, str] = {}
        self._scratch = source.scratch
        self._transcript = Transcript(source, agent)
        # By message id: where its latest version is, and where the version is that no edit has changed.
        self._records: dict[str, int] = {}
        self._originals: dict[str, int] = {}
        # Each step has the ids of its reply, which is known only once its tool calls have been logged.
        self._logged: list[tuple[ImportedStep, list[str]] | Remark] = []
        self._open_reply: list[str] = []
        self._caller_of: dict[str, str] = {}
        # The calls whose results came as a message of their own, and those logged before any masking.
        self._answered: set[str] = set()
        self._unmasked: set[str] = set()
        self._place = Place(source, _PRODUCER)

    def read(self, fields: Json, place: Place) -> None:
        if "$rewindTo" in fields:
            self._transcript.rewind(place.text(fields, "$rewindTo"))
            self._open_reply = []
        elif "$patch" in fields:
            self._patch(place.object(fields["$patch"], "$patch"), place)
        elif "$set" in fields:
            self._set(place.object(fields["$set"], "$set"), place)
        elif "type" in fields:
            self._add(fields, place)
        elif "messages" in fields or _is_header(fields):
            if "messages" in fields:
                self._transcript.facts = replace(REBUILT, only_grows=True)
            self._set(fields, place)
        else:
            raise place.unknown("kind of line", ", ".join(fields))

    def happenings(self) -> Iterator[Happening]:
        for logged in self._logged:
            if isinstance(logged, Remark):
                yield logged
                continue
            step, keys = logged
            records = [self._scratch.get(self._originals[key]) for key in keys]
            calls = [call for record in records for call in dicts(record.get("toolCalls"))]
            said = self._said(records[0] | {"toolCalls": calls}, self._place)
            thoughts = (thought for record in records for thought in dicts(record.get("thoughts")))
            step.reply = reply_body(
                chat.assistant(said.blocks, said.calls, "\n\n".join(map(_thought, thoughts)))
            )
            step.usage = read_counts(as_dict(records[0].get("tokens")))
            yield step
            yield from (self._tool_use(call, step) for call in calls if call.get("result"))
        yield from self._transcript.unanswered()

    def _set(self, fields: Json, place: Place) -> None:
        self.about = {name: fields[name] for name in _ABOUT if name in fields} | self.about
        self.about |= {"summary": fields["summary"]} if "summary" in fields else {}
        if "messages" not in fields:
            return
        self._transcript.arrange([])
        for record, within in place.objects(fields["messages"], "message"):
            if (key := as_text(record.get("id"))) in self._records:
                self._keep(key, record, within)
            else:
                self._add(record, within)

    def _patch(self, patch: Json, place: Place) -> None:
        if unknown := patch.keys() - {"id", "content", "toolCalls", "updates", "removeIds", "orderIds"}:
            raise place.unknown("kind of patch", min(unknown))
        transcript = self._transcript
        for update, within in [(patch, place), *place.objects(patch.get("updates"), "update")]:
            if (key := as_text(update.get("id"))) in transcript:
                record = self._scratch.get(self._records[key])
                changed = {as_text(call.get("id")): call for call in dicts(update.get("toolCalls"))}
                calls = [
                    call | changed.get(as_text(call.get("id")), {}) for call in dicts(record.get("toolCalls"))
                ]
                self._keep(key, record | update | {"toolCalls": calls}, within)
        removed = set(map(as_text, as_list(patch.get("removeIds"))))
        last = dict.fromkeys(map(as_text, as_list(patch.get("orderIds"))))
        if removed or last:
            order = [
                *(key for key in transcript.keys if key not in last),
                *filter(transcript.__contains__, last),
            ]
            transcript.arrange(key for key in order if key not in removed)

    def _add(self, record: Json, place: Place) -> None:
        kind, time = record.get("type"), place.time(record.get("timestamp"))
        key = as_text(record.get("id")) or f"unnamed {len(self._records)}"
        if key not in self._records:
            if kind == "gemini":
                self._note_reply(key, record, time)
            elif kind == "user":
                self._open_reply = []
                if any(_SUMMARY_TAG in as_text(part.get("text")) for part in _parts(record.get("content"))):
                    self._transcript.mark_compacted()
            elif kind in _NOTICES and isinstance(text := record.get("content"), str) and text:
                self._logged.append(Remark(text=f"{kind.title()}: {text}", started=time))
                self.error = text if kind == "error" else self.error
        self._keep(key, record, place)
        self._originals[key] = self._records[key]
        calls = dicts(record.get("toolCalls"))
        if kind not in _NOTICES:
            times = [time, *(place.time(call.get("timestamp")) for call in calls), self._transcript.clock]
            self._transcript.clock = max(filter(None, times), default=None)
        for call in calls:
            if call.get("agentId"):
                name = as_dict(call.get("args")).get("agent_name") or call.get("name")
                self.sub_agents[as_text(call["agentId"])] = as_text(name)

    def _note_reply(self, key: str, record: Json, time: float | None) -> None:
        usage = read_counts(as_dict(record.get("tokens")))
        if self._open_reply and record.get("toolCalls") and not (usage or record.get("content")):
            # A notice came between a reply and its tool calls.
            self._open_reply.append(key)
        # The CLI writes messages in the model's name too, as parts, with neither a model nor counts.
        elif usage or record.get("model") or not isinstance(record.get("content"), list):
            step = self._transcript.step(None, model=record.get("model"), usage=usage, ended=time)
            self._logged.append((step, keys := [key]))
            self._open_reply, self.error = keys if usage else [], None

    def _keep(self, key: str, record: Json, place: Place) -> None:
        self._records[key] = self._scratch.put(record)
        self._caller_of |= {as_text(call.get("id")): key for call in dicts(record.get("toolCalls"))}
        messages = self._messages(record, place)
        self._transcript.put(key, messages, is_partial=self._lacks_results(messages))
        if record.get("type") == "user":
            answered = {message["tool_call_id"] for message in messages if message["role"] == "tool"}
            callers = {self._caller_of[call] for call in answered - self._answered if call in self._caller_of}
            self._answered |= answered
            for caller in callers - {key}:
                self._transcript.revise(
                    caller, self._messages(self._scratch.get(self._records[caller]), place)
                )

    def _lacks_results(self, messages: list[Json]) -> bool:
        """A JSON session is written over, so a result that was masked later is masked at every step."""
        results = {
            said["tool_call_id"]: flatten(said["content"]) for said in messages if said["role"] == "tool"
        }
        self._unmasked |= {call for call, text in results.items() if not text.startswith(_MASK_TAG)}
        return not self._unmasked.issuperset(results)

    def _messages(self, record: Json, place: Place) -> list[Json]:
        kind, content = record.get("type"), record.get("content")
        if kind in _NOTICES:
            # Audio and video that a tool read are sent as the user's, and logged as a notice.
            is_sent = any(part.keys() & {"inlineData", "fileData"} for part in dicts(content))
            return _given(_read_parts(_parts(content), place)) if is_sent else []
        if kind == "user":
            return _given(
                _read_parts(_parts(place.text(record, "content") if content is None else content), place)
            )
        if kind != "gemini":
            raise place.unknown("message type", kind)
        said = self._said(record, place)
        # After an edit, each call of a batch holds the results of them all.
        results = {
            as_text(parts): parts
            for call in dicts(record.get("toolCalls"))
            if as_text(call.get("id")) not in self._answered and (parts := _result_parts(call))
        }
        given = _given(_read_parts((part for parts in results.values() for part in parts), place))
        return [chat.assistant(said.blocks, said.calls), *given] if any(said.blocks) or said.calls else given

    def _said(self, record: Json, place: Place) -> _Parts:
        said = _read_parts(_parts(record.get("content")), place)
        calls = [_call(call) for call, _ in place.objects(record.get("toolCalls"), "tool call")]
        return said._replace(calls=said.calls or calls)

    def _tool_use(self, call: Json, step: ImportedStep) -> ToolUse:
        parts = _read_parts(_result_parts(call), self._place)
        own = [result for result in parts.results if result["tool_call_id"] == as_text(call.get("id"))]
        result = flatten([result["content"] for result in own or parts.results] or parts.blocks)
        return ToolUse(
            name=as_text(call.get("name")),
            arguments=call.get("args"),
            result=result,
            error=(result or as_text(call["status"]))
            if call.get("status") in ("error", "cancelled")
            else None,
            agent=step.agent,
            started=step.ended,
            ended=self._place.time(call.get("timestamp")),
        )


def _is_header(fields: Json) -> bool:
    return {"sessionId", "projectHash"} <= fields.keys()


def _is_saved_chat(fields: Json) -> bool:
    """What `/chat save` writes: a plain conversation in the shapes of Gemini's API."""
    return any(item.get("role") == "model" and "parts" in item for item in dicts(fields.get("history")))


def _records_in(fields: Json) -> list[Json]:
    return [fields, *dicts(fields.get("messages"))]


def _sessions(source: Source, agent: str = MAIN) -> Iterator[_Session]:
    session = _Session(source, agent)
    for fields, place in Place(source, _PRODUCER).documents():
        if "sessionId" in fields and "type" not in fields and session.about:
            yield session
            session = _Session(source, agent)
        session.read(fields, place)
    yield session


def _with_sub_agents(source: Source, root: _Session) -> list[_Session]:
    """Their files are in a folder named for the session."""
    sessions, names, seen = [root], {MAIN}, set[str]()
    folder = os.path.basename(as_text(root.about.get("sessionId")))
    for session in sessions:
        for agent_id, name in session.sub_agents.items():
            if agent_id in seen:
                continue
            seen.add(agent_id)
            path = source.path and source.path.parent / folder / f"{os.path.basename(agent_id)}.jsonl"
            if path and folder != ".." and os.path.isfile(path):
                other = source.including(path)
                sessions += _sessions(other, unused_name(name or "sub-agent", names))
                for note in other.notes:
                    source.note(note)
            else:
                source.note(
                    f"No file was found beside this one for the sub-agent {name!r:.60}. {LACKS_CALLS}",
                    "sub-agent",
                )
    return sessions


def _parts(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [part if isinstance(part, dict) else {"text": part} for part in listed]


def _result_parts(call: Json) -> list[Json]:
    result = call.get("result")
    if isinstance(result, str):
        return [{"functionResponse": {"id": call.get("id"), "response": {"output": result}}}]
    return [
        {"functionResponse": {"id": call.get("id")} | response}
        if (response := as_dict(part.get("functionResponse")))
        else part
        for part in _parts(result)
    ]


def _read_parts(parts: Iterable[Json], place: Place) -> _Parts:
    """Without thoughts, which the CLI does not send back."""
    found = _Parts([], [], [])
    for part in parts:
        if part.get("thought") or part.keys() <= _PART_LABELS:
            continue
        if call := as_dict(part.get("functionCall")):
            found.calls.append(_call(call))
        elif result := as_dict(part.get("functionResponse")):
            response = as_dict(result.get("response"))
            is_plain = list(response) in (["output"], ["error"])
            text = as_text(next(iter(response.values())) if is_plain else result.get("response"))
            attached = _read_parts(_parts(result.get("parts")), place).blocks
            found.results.append(chat.tool_result(result.get("id") or result.get("name"), [text, *attached]))
        elif data := as_dict(part.get("inlineData")):
            media_type = as_text(data.get("mimeType"))
            found.blocks.append(
                chat.media(media_type, f"data:{media_type};base64,{as_text(data.get('data'))}")
            )
        elif file := as_dict(part.get("fileData")):
            found.blocks.append(chat.media(file.get("mimeType"), file.get("fileUri")))
        elif "text" in part:
            found.blocks.append(place.text(part, "text"))
        else:
            raise place.unknown("kind of part", ", ".join(part))
    return found


def _given(parts: _Parts) -> list[Json]:
    return [*parts.results, *([chat.message("user", parts.blocks)] if any(parts.blocks) else [])]


def _call(call: Json) -> Json:
    return chat.tool_call(call.get("id") or call.get("name"), call.get("name"), call.get("args"))


def _thought(thought: Json) -> str:
    return "\n".join(filter(None, (as_text(thought.get(name)) for name in ("subject", "description"))))
