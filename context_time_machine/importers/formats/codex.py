"""Codex's rollouts: Responses items in order, with a file for each sub-agent."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from context_time_machine.importers.formats import agent_logs
from context_time_machine.importers.history import History
from context_time_machine.importers.messages import is_reply
from context_time_machine.importers.run import Happening, Remark, Run, Step
from context_time_machine.importers.source import Entry, Source
from context_time_machine.importers.tool_uses import ToolUses
from context_time_machine.importers.usage import read_counts, whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.events import MAIN
from context_time_machine.records.jsonio import Json
from context_time_machine.records.log_facts import LogFacts
from context_time_machine.records.spool import Shelf, Spooled

# They repeat what the items say, or are read for their counts.
_REPEATED = ("user_message", "agent_message", "agent_reasoning", "token_count", "task_started")
_ADDED_BY_CODEX = re.compile(r"<\w+_\w+>|# AGENTS\.md")
_NEVER_SENT = ("ghost_snapshot",)
_KEPT_ROLES = ("user", "developer")


def recognises(source: Source) -> bool:
    return any(
        each.get("type") in ("session_meta", "response_item") and isinstance(each.get("payload"), dict)
        for each in source.sample()
    )


def read(source: Source) -> Iterator[Run]:
    for part in _threads(source.objects()):
        threads = [_Thread(source, part, MAIN)]
        run = Run(happenings=[], id=threads[0].id or None)
        children = _children(source.path)
        for thread in threads:
            for path in children.pop(thread.id, []):
                other = source.including(path)
                threads.append(_Thread(other, other.objects(), None))
                threads[-1].settle_under(thread, {each.agent for each in threads[:-1]})
                run.notes += other.notes
        if len(threads) > 1:
            run.notes.append(f"Sub-agents were read from {len(threads) - 1:,} more of the session's files.")
        if missing := {id for each in threads for id in each.spawned} - {each.id for each in threads}:
            run.notes.append(
                f"No file was found beside this one for the sub-agents {', '.join(sorted(missing))}."
            )
        if original := threads[0].about.get("forked_from_id"):
            run.notes.append(f"It was forked from {original}, whose replies are its first steps.")
        run.error = agent_logs.last_failure(threads[0].logged)
        run.happenings = agent_logs.by_time(thread.happenings() for thread in threads)
        run.notes += agent_logs.about_bookkeeping(sum((each.bookkeeping for each in threads), Counter()))
        run.metadata = {name: value for name, value in threads[0].about.items() if "instructions" not in name}
        yield run


class _Thread:
    def __init__(self, source: Source, entries: Sequence[Entry], agent: str | None) -> None:
        self.about = next((_payload(each) for each, _ in entries if each.get("type") == "session_meta"), {})
        self.id = as_text(self.about.get("id"))
        self.agent = agent or as_text(
            self.about.get("agent_nickname") or _spawn(self.about).get("agent_nickname")
        )
        # Without the agent's name or its instructions, which are the same throughout.
        self.logged: Spooled[Happening] = Spooled(source.scratch)
        self._first_own = 0
        self.bookkeeping: Counter[str] = Counter()
        self.spawned: list[str] = []
        instructions = as_dict(self.about.get("base_instructions")).get("text") or self.about.get(
            "instructions"
        )
        self._instructions: Json = {"instructions": instructions} if instructions else {}
        self._parameters: Json = {}
        self._facts = LogFacts(is_rebuilt=True, omits_prompt=True)
        self._history = source.histories.empty
        self._turn_starts: Spooled[History] = Spooled(source.scratch)
        self._said: Spooled[tuple[History, float | None]] = Spooled(source.scratch)
        self._tools = ToolUses("responses", source.scratch)
        self._time: float | None = None
        # The latest reply, whether more of it may come, and counts that were logged before their reply.
        self._step: Step | None = None
        self._step_index = 0
        self._is_open = self._has_results = False
        self._early_usage: Usage | None = None
        self._total: object = None
        self._is_counted = any(
            as_dict(_payload(each).get("info")).get("last_token_usage") for each, _ in entries
        )
        for fields, place in entries:
            if fields.get("type") == "response_item" and not _payload(fields):
                raise source.error(place, "has no `payload`; mend or remove it")
            self._read(
                as_text(fields.get("type")), _payload(fields), source.time(fields.get("timestamp"), place)
            )
        self._finish_step()
        self.logged.extend(agent_logs.unsent(self._said))

    def happenings(self) -> Iterator[Happening]:
        for each in self.logged[self._first_own :]:
            if not isinstance(each, Remark):
                each.agent = self.agent
            if isinstance(each, Step):
                each.parameters = self._instructions | each.parameters
            yield each

    @cached_property
    def replies(self) -> Shelf[int, bool]:
        """The hash of each one's last item."""
        replies: Shelf[int, bool] = Shelf()
        for each in self.logged:
            if isinstance(each, Step):
                replies[_hashes(each)[-1]] = True
        return replies

    def settle_under(self, parent: "_Thread", taken: set[str]) -> None:
        """A forked sub-agent's file begins with a copy of its parent's replies, which are not its steps."""
        name = self.agent or "sub-agent"
        self.agent = f"{name}-{len(taken)}" if name in taken or not self.agent else name
        if self.about.get("forked_from_id"):
            own = (n for n, each in enumerate(self.logged) if _is_new(each, parent.replies))
            self._first_own = next(own, len(self.logged))

    def _read(self, kind: str, payload: Json, time: float | None) -> None:
        if kind == "response_item" and payload.get("type") not in _NEVER_SENT:
            self._item(_with_plain_labels(payload), time)
        elif kind == "turn_context":
            self._parameters = self._parameters | {
                "model": payload.get("model") or self._parameters.get("model")
            }
        elif kind == "compacted":
            self._compact(payload, time)
        elif kind == "event_msg":
            self._event(as_text(payload.get("type")), payload, time)
        elif kind != "session_meta":
            self.bookkeeping[as_text(payload.get("type")) or kind or "untyped"] += 1

    def _item(self, item: Json, time: float | None) -> None:
        if is_reply(item):
            step = self._step_for(item)
            as_dict(step.reply)["output"].append(item)
            step.ended = time
        else:
            self._has_results = self._is_open and "role" not in item
            self._is_open, self._time = self._has_results, time
        if item.get("role") == "user" and not _ADDED_BY_CODEX.match(flatten(item.get("content"))):
            self._turn_starts.append(self._history)
        self._history = self._history.plus([item])
        if item.get("role") == "user":
            self._said.append((self._history, time))
        self.logged.extend(self._tools.finished_by(item, time, None))

    def _step_for(self, item: Json) -> Step:
        # Some versions log each result straight after its call. Only the counts then show where a reply ends.
        is_another_call = self._is_counted and "call_id" in item and not (self._step and self._step.usage)
        if not (self._step and self._is_open and (is_another_call or not self._has_results)):
            self._finish_step()
            self._history.mark_sent()
            self._step = Step(
                api="responses",
                history=self._history,
                parameters=self._parameters,
                reply={"output": []},
                usage=self._early_usage,
                started=self._time,
                facts=self._facts,
            )
            self._step_index = len(self.logged)
            self.logged.append(Remark(text=""))
            self._facts = replace(self._facts, follows_compaction=False)
        self._is_open, self._has_results, self._early_usage = True, False, None
        return self._step

    def _finish_step(self) -> None:
        """A step can change until the next begins, so a blank remark has kept its place."""
        if self._step:
            self.logged[self._step_index] = self._step

    def _event(self, kind: str, payload: Json, time: float | None) -> None:
        info = as_dict(payload.get("info"))
        if window := whole(info.get("model_context_window") or payload.get("model_context_window")):
            self._facts = replace(self._facts, window=window)
        if kind == "token_count":
            self._count(info)
        elif kind == "thread_rolled_back":
            for _ in range(min(whole(payload.get("num_turns")), len(self._turn_starts))):
                self._history, self._is_open = self._turn_starts.pop(), False
        elif kind in ("error", "stream_error"):
            self.logged.append(agent_logs.failure(payload.get("message"), time))
        elif kind not in _REPEATED:
            self.bookkeeping[kind] += 1
        if payload.get("new_thread_id"):
            self.spawned.append(as_text(payload["new_thread_id"]))

    def _count(self, info: Json) -> None:
        usage, total = read_counts(as_dict(info.get("last_token_usage"))), info.get("total_token_usage")
        # The same counts come again whenever the rate limits change.
        if not usage or not usage.input_tokens or (total or usage) == self._total:
            return
        self._total, self._is_open = total or usage, False
        if self._step and self._step.usage is None:
            self._step.usage = usage
            self._step.facts = replace(self._step.facts, window=self._facts.window)
        else:
            self._early_usage = usage

    def _compact(self, payload: Json, time: float | None) -> None:
        store = self._history.store
        if isinstance(kept := payload.get("replacement_history"), list):
            self._history = store.empty.plus(
                item for item in dicts(kept) if item.get("type") not in _NEVER_SENT
            )
        else:
            # Older versions log the summary alone, and keep what the user said.
            said = (each for each in self._history.held() if store.value(each).get("role") in _KEPT_ROLES)
            summary = [{"type": "input_text", "text": as_text(payload.get("message"))}]
            self._history = store.empty.plus(
                chain(said, [{"type": "message", "role": "user", "content": summary}])
            )
        self._facts = replace(self._facts, follows_compaction=True)
        self._is_open, self._early_usage, self._time = False, None, time


def _payload(fields: Json) -> Json:
    return as_dict(fields.get("payload"))


def _with_plain_labels(item: Json) -> Json:
    return item | {name: as_text(item[name]).strip().lower() for name in ("type", "role") if name in item}


def _spawn(about: Json) -> Json:
    return as_dict(as_dict(as_dict(about.get("source")).get("subagent")).get("thread_spawn"))


def _hashes(step: Step) -> list[int]:
    return [hash(as_text(item)) for item in as_dict(step.reply)["output"]]


def _is_new(happening: Happening, known: Shelf[int, bool]) -> bool:
    return isinstance(happening, Step) and not any(each in known for each in _hashes(happening))


def _threads(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """Rollouts that were joined end to end. A fork's second header is its parent's, and begins nothing."""
    start, own = 0, set[str]()
    for position, (fields, _) in enumerate(entries):
        if fields.get("type") == "session_meta":
            about = _payload(fields)
            if own and as_text(about.get("id")) not in own:
                yield entries[start:position]
                start, own = position, set()
            own |= {as_text(about.get(name)) for name in ("id", "forked_from_id")}
    yield entries[start:]


def _children(path: Path | None) -> dict[str, list[Path]]:
    """By their parent's id. Codex keeps a folder for each day, and a run may pass midnight."""
    if path is None:
        return {}
    folder = path.absolute().parent
    folders = [folder]
    if folder.name.isdigit() and folder.parent.name.isdigit() and len(folder.parents) > 3:
        folders += sorted(day for day in folder.parents[2].glob("[0-9]*/[0-9]*/[0-9]*") if day > folder)[:2]
    children: dict[str, list[Path]] = {}
    for each in sorted(file for place in folders for file in place.glob("*.jsonl")):
        if parent := as_text(_spawn(_payload(agent_logs.first_line(each))).get("parent_thread_id")):
            children.setdefault(parent, []).append(each)
    return children
