"""One agent's rollout, read into steps. Only the order of its lines shows where a reply begins and ends."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.codex import items
from context_time_machine.importers.formats.codex.conversation import CodexConversation
from context_time_machine.importers.formats.codex.inheritance import Inheritance
from context_time_machine.importers.formats.codex.rollouts import Header, payload_of
from context_time_machine.importers.history import History
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.input.times import time_of
from context_time_machine.importers.run import Happening, ImportedStep, Remark
from context_time_machine.importers.spool import Spooled
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.importers.translation.tool_uses import ToolUses
from context_time_machine.importers.translation.usage import billed_as, read_counts, whole
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts

# Codex's own record of its state, which it never sends.
_BOOKKEEPING = (
    *("inter_agent_communication_metadata", "world_state", "retained_context", "security_risk_score"),
    *("realtime_item", "dynamic_tools_updated"),
)
# They repeat what the items say.
_REPEATED = ("user_message", "agent_message", "agent_reasoning", "item_completed", "context_compacted")
# What Codex adds to its limit on a tool's output, for headers.
_ALLOWANCE = 1.2
# Some versions log no limit. This is that of every model which they come with.
_USUAL_LIMIT, _FIRST_VERSION_WITH_USUAL_LIMIT = items.OutputLimit(12_000), [0, 100]


class Thread:
    def __init__(
        self, source: Source, about: Json, header: Header, agent: str, left_out: agent_logs.LeftOut
    ) -> None:
        self.about, self.header, self.agent = about, header, agent
        self.logged: Spooled[Happening] = Spooled(source.scratch)
        self.spawned: set[str] = set()
        self.reviews = 0
        self.title = self.prompt = ""
        self.ended: float | None = None
        self._source, self._left_out = source, left_out
        instructions = as_dict(about.get("base_instructions")).get("text") or about.get("instructions")
        self._instructions = as_text(instructions)
        self._conversation = CodexConversation(source.histories, self._instructions)
        self._said: Spooled[tuple[History, float | None]] = Spooled(source.scratch)
        self._tools = ToolUses("responses", source.scratch)
        self._parameters: Json = {}
        self._tier: object = None
        self._window = 0
        self._limit: items.OutputLimit | None = None
        self._is_own = self._follows_compaction = self._follows_review = self._is_counted = False
        self._time: float | None = None
        # The latest reply, its place in the log if it is this thread's own, and whether more of it may come.
        self._step: ImportedStep | None = None
        self._step_index: int | None = None
        self._is_open = self._has_results = False
        # Versions that log no turns may log counts before their reply.
        self._logs_turns = False
        self._early_usage: Usage | None = None
        self._total: object = None
        self._recorded: Usage | None = None

    def read(self, inheritance: Inheritance, entries: Sequence[LogEntry]) -> None:
        if inheritance.missing or not self.about:
            self._conversation.lose_track()
        self._is_counted = any(_counts_in(fields) for fields, _ in entries)
        for lines in (*inheritance.bases, entries[: inheritance.copied]):
            for fields, _ in lines:
                self._read(fields, time_of(fields))
        self._conversation.state.history.mark_sent()
        self._is_own, self._is_open, self._early_usage = True, False, None
        for fields, place in entries[inheritance.copied :]:
            if fields.get("type") == "response_item" and not payload_of(fields):
                raise self._source.error(place, "has no `payload`; mend or remove it")
            time = self._source.time(fields.get("timestamp"), place)
            self.ended = time or self.ended
            self._read(fields, time)
        if self._step_index is None and self.agent == MAIN and self._conversation.state.history.length:
            # With no reply at all, what would have been sent is still worth seeing.
            failures, self.logged = self.logged, Spooled(self._source.scratch)
            self._begin_step().reply = None
            self.logged.extend(failures)
        self._finish_step()
        self.logged.extend(agent_logs.unsent(self._said))

    def _read(self, fields: Json, time: float | None) -> None:
        kind, payload = as_text(fields.get("type")), payload_of(fields)
        if kind == "response_item":
            self._item(items.as_sent(payload), as_dict(fields.get("metadata")), time)
        elif kind == "inter_agent_communication":
            self._item(items.agent_message(payload), {}, time)
        elif kind == "turn_context":
            self._settings(payload)
        elif kind == "token_usage_record":
            self._record(payload)
        elif kind == "compacted":
            self._compact(payload, time)
        elif kind == "event_msg":
            self._event(as_text(payload.get("type")), payload, time)
        elif kind == "session_meta":
            pass
        elif kind in _BOOKKEEPING or not agent_logs.has_prose(payload or fields):
            self._leave_out(kind)
        else:
            self._conversation.lose_track()
            self._log(self._left_out.not_understood(kind or "untyped", payload or fields, time))

    def _log(self, happening: Happening) -> None:
        if self._is_own:
            self.logged.append(happening)

    def _leave_out(self, kind: str) -> None:
        if self._is_own:
            self._left_out.bookkeeping[kind or "untyped"] += 1

    def _settings(self, settings: Json) -> None:
        if model := settings.get("model"):
            self._parameters = self._parameters | {"model": model}
        self._tier = settings.get("service_tier", self._tier)
        policy = as_dict(settings.get("truncation_policy"))
        if amount := whole(policy.get("limit")):
            self._limit = items.OutputLimit(math.ceil(amount * _ALLOWANCE), policy.get("mode") != "bytes")

    def _item(self, item: Json, metadata: Json, time: float | None) -> None:
        kind = as_text(item.get("type"))
        if not item or kind in items.NEVER_SENT:
            self._leave_out(kind)
            return
        is_reply = items.is_reply(item) and not (self._follows_review and item.get("role"))
        self._follows_review = items.is_review(item)
        if not items.is_known(item):
            self._source.note(f"Items of the unknown type {kind!r:.60} are shown as they were logged.")
            is_reply = self._is_counted and self._is_open and not self._has_results
            item = item if is_reply else item | {"role": "user"}
        if is_reply:
            self._reply_item(item, metadata, time)
        else:
            self._has_results = self._is_open and items.is_output(item)
            self._is_open, self._time = self._has_results, time
        self._conversation.add(self._as_given(item, metadata))
        if not self._is_own:
            return
        self.prompt = self.prompt or items.typed_text(item)
        if item.get("role") == "user" or kind == "agent_message":
            self._said.append((self._conversation.state.history, time))
        self.logged.extend(self._tools.finished_by(item, time, self.agent))
        if items.is_output(item) and '"agent_id"' in (output := as_text(item.get("output")))[:20]:
            self.spawned.update(re.findall(r'^\{"agent_id": ?"([\w-]+)", ?"nickname"', output))

    def _as_given(self, item: Json, metadata: Json) -> Json:
        if not items.is_output(item):
            return item
        if amount := whole(metadata.get("fallback_token_limit_override")):
            return items.within(item, items.OutputLimit(amount))
        if self._limit:
            return items.within(item, self._limit)
        version = [int(part) for part in re.findall(r"\d{1,9}", as_text(self.about.get("cli_version")))]
        if version < _FIRST_VERSION_WITH_USUAL_LIMIT or (cut := items.within(item, _USUAL_LIMIT)) is item:
            return item
        self._source.note(
            "The log does not say how much of a long tool output Codex sent. "
            f"Its default of {_USUAL_LIMIT.amount:,} tokens is assumed."
        )
        return cut

    def _reply_item(self, item: Json, metadata: Json, time: float | None) -> None:
        step = self._step
        # Some versions log each result straight after its call. Only the counts then show where a reply ends.
        is_another_call = self._is_counted and "call_id" in item and not (step and step.usage)
        if not (step and self._is_open and (is_another_call or not self._has_results)):
            step = self._begin_step()
        self._is_open, self._has_results = True, False
        as_dict(step.reply)["output"].append(item)
        step.ended = time
        if metadata.get("compaction_output"):
            # The request for a summary is not logged.
            step.facts = replace(step.facts, omits_prompt=True)

    def _begin_step(self) -> ImportedStep:
        self._finish_step()
        state = self._conversation.to_send()
        is_apart = self._instructions and not state.holds_instructions
        self._step = ImportedStep(
            api="responses",
            history=state.history,
            parameters=({"instructions": self._instructions} if is_apart else {}) | self._parameters,
            reply={"output": []},
            usage=self._early_usage,
            agent=self.agent,
            started=self._time,
            facts=LogFacts(
                is_rebuilt=True,
                omits_prompt=not state.holds_tools,
                lacks_history=state.lacks_history,
                follows_compaction=self._follows_compaction,
                window=self._window,
            ),
        )
        self._early_usage, self._follows_compaction = None, False
        if self._is_own:
            self._step_index = len(self.logged)
            self.logged.append(Remark(text=""))
        return self._step

    def _finish_step(self) -> None:
        """A step can change until the next begins, so a blank remark has kept its place."""
        if self._step and self._step_index is not None:
            self.logged[self._step_index] = self._step
        self._step, self._is_open = None, False

    def _event(self, kind: str, payload: Json, time: float | None) -> None:
        info = as_dict(payload.get("info"))
        self._window = (
            whole(info.get("model_context_window") or payload.get("model_context_window")) or self._window
        )
        if kind == "token_count":
            self._count(info)
        elif kind in ("task_started", "turn_started"):
            self._finish_step()
            self._conversation.open_turn()
            self._logs_turns, self._follows_review, self._time = True, False, time
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            self._end_turn(kind, payload, time)
        elif kind == "thread_rolled_back":
            if not self._conversation.roll_back(whole(payload.get("num_turns"))):
                self._source.note(
                    "A rollback may have made Codex drop its compacted history. "
                    "Later steps leave that out, and are marked as lacking history."
                )
            self._is_open = False
        elif kind == "thread_settings_applied":
            self._settings({"service_tier": None} | as_dict(payload.get("thread_settings")))
        elif kind in ("error", "stream_error"):
            self._log(agent_logs.failure(payload.get("message"), time))
        elif kind == "thread_name_updated" and self._is_own:
            self.title = as_text(payload.get("thread_name")) or self.title
        elif kind not in _REPEATED:
            self._leave_out(kind)
        if self._is_own:
            self._note_helpers(kind, as_dict(payload.get("item")) or payload)

    def _note_helpers(self, kind: str, event: Json) -> None:
        self.reviews += kind == "entered_review_mode" or event.get("type") == "EnteredReviewMode"
        ids = [
            event.get("new_thread_id"),
            event.get("kind") == "started" and event.get("agent_thread_id"),
            *(as_list(event.get("receiver_thread_ids")) if event.get("tool") == "spawn_agent" else []),
        ]
        self.spawned.update(as_text(id) for id in ids if id)

    def _end_turn(self, kind: str, payload: Json, time: float | None) -> None:
        self._conversation.close_turn()
        self._is_open = False
        if error := payload.get("error"):
            message = as_text(as_dict(error).get("message") or error)
            if not self.logged or agent_logs.last_failure(self.logged[-1:]) != message:
                self._log(agent_logs.failure(message, time))
        elif kind == "turn_aborted":
            reason = as_text(payload.get("reason")) or "no reason is given"
            self._log(Remark(text=f"The turn was aborted: {reason}", started=time))

    def _record(self, record: Json) -> None:
        """Newer versions log one for each call as it ends, also for a compaction, which logs no item."""
        self._recorded = read_counts(as_dict(record.get("usage")))
        step = self._step if self._step and self._is_open else self._begin_step()
        step.usage = self._billed(self._recorded, record.get("model"))
        self._is_open = False

    def _count(self, info: Json) -> None:
        usage, total = read_counts(as_dict(info.get("last_token_usage"))), info.get("total_token_usage")
        # The same counts come again whenever the rate limits change.
        if not usage or not usage.input_tokens or (total or usage) == self._total:
            return
        is_first, self._total, self._is_open = self._total is None, total or usage, False
        if usage == self._recorded:
            self._recorded = None
        elif self._step and self._step.usage is None:
            self._step.usage = self._billed(usage)
        elif is_first and whole(as_dict(total).get("input_tokens")) > usage.input_tokens:
            # It repeats the last counts of a history that is not in this file.
            return
        elif not self._logs_turns:
            self._early_usage = self._billed(usage)
            return
        elif not (is_first and self._conversation.state.lacks_history):
            self._begin_step().usage = self._billed(usage)
        if self._step:
            self._step.facts = replace(self._step.facts, window=self._window)

    def _billed(self, usage: Usage | None, model: object = None) -> Usage | None:
        provider = self.about.get("model_provider")
        return billed_as(usage, service_tier=self._tier, provider=provider, model=model)

    def _compact(self, payload: Json, time: float | None) -> None:
        reply = as_dict(self._step and self._step.reply)
        if self._step and reply.get("output") == []:
            kept = map(items.as_sent, dicts(payload.get("replacement_history")))
            reply["output"] = [item for item in kept if item.get("type") == "compaction"][-1:]
            self._step.ended = time
        self._conversation.compact(payload)
        self._follows_compaction = True
        self._is_open, self._early_usage, self._time = False, None, time


def _counts_in(fields: Json) -> object:
    payload = payload_of(fields)
    return as_dict(payload.get("info")).get("last_token_usage") or payload.get("usage")
