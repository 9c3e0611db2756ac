"""SWE-agent's trajectories. Newer ones log each step's `query`, and older ones only a `history`."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.place import Place, first_objects
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedRun, Remark, ToolUse
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import Transcript
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LACKS_CALLS, LogFacts
from context_time_machine.records.format.outcome import Outcome

# SWE-agent writes this in the model's name when it gives up.
_EXIT = re.compile(r"Exit(ing)? due to ")
_CRASHES = re.compile(r"exit_(error|api|environment_error)|early_exit")
_LAST_N = "last_n_observations"
_WORDS_UNCHANGED = ("default", "cache_control", "tag_tool_call_observations")
# Before version 1, a trajectory did not name its history processor. The default kept this many observations.
_KEPT_BY_DEFAULT = 5
_ASSUMED_DEFAULT = (
    "The log does not name its history processor, so SWE-agent's default is assumed: only the last "
    f"{_KEPT_BY_DEFAULT} observations are shown, and whether a step saw the others is unknown."
)
# Prompts of code and prose have more than this.
_FEWEST_CHARACTERS_PER_TOKEN = 2.8


class HistoryEntry(NamedTuple):
    logged: Json
    message: Json

    @property
    def is_reply(self) -> bool:
        return self.message["role"] == "assistant" and not self.logged.get("is_demo")

    @property
    def is_observation(self) -> bool:
        unlabelled = "observation" if self.message["role"] in ("user", "tool") else None
        return self.logged.get("message_type", unlabelled) == "observation" and not self.logged.get("is_demo")


class ElidedHistory:
    """`settings` are those of `last_n_observations`. With none, every observation stays."""

    def __init__(self, settings: Json | None, stand_in: str) -> None:
        self.messages: list[Json] = []
        self.has_elided = False
        self._settings, self._stand_in = settings, stand_in
        # Each one's position, and whether it may yet be elided for its age.
        self._observations: list[tuple[int, bool]] = []
        # The first is the task, and stays.
        self._oldest_whole = 1

    def add(self, entry: HistoryEntry) -> None:
        self.messages.append(entry.message)
        if (settings := self._settings) is None or not entry.is_observation:
            return
        tags, position = as_list(entry.logged.get("tags")), len(self.messages) - 1
        is_kept, is_removed = (
            any(
                tag in as_list(settings.get(f"always_{fate}_output_for_tags", [f"{fate}_output"]))
                for tag in tags
            )
            for fate in ("keep", "remove")
        )
        self._observations.append((position, not (is_kept or is_removed)))
        if is_removed:
            self._elide(position)
        period = whole(settings.get("polling")) or 1
        while self._oldest_whole < len(self._observations) // period * period - whole(settings.get("n")):
            position, may_age = self._observations[self._oldest_whole]
            self._oldest_whole += 1
            if may_age:
                self._elide(position)

    def _elide(self, position: int) -> None:
        message, self.has_elided = self.messages[position], True
        lines = len(flatten(message["content"]).splitlines())
        self.messages[position] = message | {"content": self._stand_in.format(lines)}


def read_entries(logged: Any, place: Place, noun: str) -> list[HistoryEntry]:
    return [HistoryEntry(item, _message(item, within)) for item, within in place.objects(logged, noun)]


def _message(item: Json, place: Place) -> Json:
    role, content = item.get("role"), item.get("content")
    if role not in ("system", "user", "assistant", "tool"):
        raise place.unknown("role", role)
    if isinstance(content, list):
        blocks = [_block(block, within) for block, within in place.objects(content, "block")]
    else:
        blocks = [] if content is None and item.get("tool_calls") else [place.text(item, "content")]
    if role == "tool":
        return chat.tool_result(
            next(iter(as_list(item.get("tool_call_ids"))), item.get("tool_call_id")), blocks
        )
    if role != "assistant":
        return chat.message(role, blocks)
    calls = [
        chat.tool_call(call.get("id"), function.get("name"), function.get("arguments"))
        for call, within in place.objects(item.get("tool_calls"), "tool call")
        for function in [within.object(call.get("function"), "function")]
    ]
    thinking = "\n".join(as_text(block.get("thinking")) for block in dicts(item.get("thinking_blocks")))
    return chat.assistant(blocks, calls, thinking)


def _block(block: Json, place: Place) -> chat.Block:
    """Without its cache mark, which moves at every step."""
    if block.get("type") == "text":
        return place.text(block, "text")
    if block.get("type") == "image_url":
        return chat.media("image", as_dict(block.get("image_url")).get("url"))
    raise place.unknown("block type", block.get("type"))


def recognises(source: Source) -> bool:
    return any(
        map(
            _is_trajectory,
            (one for fields in first_objects(source) for one in [fields, *dicts(fields.get("attempts"))]),
        )
    )


def read(source: Source) -> Iterator[ImportedRun]:
    for fields, place in Place(source, "SWE-agent").documents():
        # A retrying agent logs every attempt, and the best one again beside them.
        attempts = list(place.objects(fields.get("attempts"), "attempt")) or [(fields, place)]
        for number, (attempt, within) in enumerate(attempts, 1):
            run = _run(attempt, within)
            if run.name and len(attempts) > 1:
                run.name += f"-attempt-{number}"
            yield run


class _Trajectory:
    def __init__(self, fields: Json, place: Place, agent: Json, notes: list[str]) -> None:
        self._place, self._notes = place, notes
        self._history = read_entries(fields.get("history"), place, "history item")
        self._steps = list(place.objects(fields.get("trajectory"), "step"))
        self._totals = as_dict(as_dict(fields.get("info")).get("model_stats"))
        self._model = as_dict(agent.get("model"))
        self._processors = dicts(agent.get("history_processors") or [agent.get("history_processor")])
        self._is_before_version_1 = not agent and not any(
            "message_type" in one.logged for one in self._history
        )
        self._facts = LogFacts(omits_prompt=any("tool_calls" in entry.message for entry in self._history))
        self._transcripts: dict[str, Transcript] = {}
        self._calls = 0

    def happenings(self) -> Iterator[Happening]:
        has_queries = any(_has_query(step) for step, _ in self._steps)
        yield from self._from_queries() if has_queries else self._from_history()
        if (missing := whole(self._totals.get("api_calls")) - self._calls) > 0:
            self._notes.append(f"The log counts {missing:,} more model calls than it holds. {LACKS_CALLS}")

    def _from_queries(self) -> Iterator[Happening]:
        """A reply that was refused and asked for again is a step too, though the history lacks it."""
        replies = [entry for entry in reversed(self._history) if entry.is_reply]
        transcript = self._transcript(MAIN, self._facts)
        for step, place in self._steps:
            text = place.text(step, "response")
            kept = replies.pop() if replies and _is_reply_of(replies[-1], step) else None
            if _has_query(step):
                transcript.show([entry.message for entry in read_entries(step["query"], place, "message")])
                yield self._call(transcript, kept.message if kept else chat.assistant([text]))
                yield from _tool_use(step, kept, MAIN) if kept or not self._history else ()
            elif _EXIT.match(text):
                yield Remark(text=text)
            else:
                raise place.unknown("query", None)

    def _from_history(self) -> Iterator[Happening]:
        # Version 1.0 logs the processed history after each step. Its replies say which step is given it next.
        logged = (read_entries(step.get("messages"), place, "message") for step, place in self._steps)
        processed = {sum(entry.is_reply for entry in entries): entries for entries in logged if entries}
        is_assumed = not processed and self._is_before_version_1 and not self._was_sent_whole()
        is_known = bool(processed or self._processors or is_assumed)
        histories = defaultdict[str, ElidedHistory](lambda: self._new_history(is_assumed=is_assumed))
        steps, replies = deque(step for step, _ in self._steps), 0
        for entry in self._history:
            earlier = histories[agent := self._agent(entry)]
            if entry.is_reply and _EXIT.match(text := flatten(entry.message["content"])):
                yield Remark(text=text)
            elif entry.is_reply:
                facts = replace(self._facts, is_rebuilt=replies not in processed, only_grows=not is_known)
                if replies in processed:
                    messages = [given.message for given in processed[replies]]
                else:
                    self._check_processors(replies)
                    messages = list(earlier.messages)
                if is_assumed and earlier.has_elided:
                    facts = replace(facts, lacks_history=True)
                    self._notes[:] = [_ASSUMED_DEFAULT]
                (transcript := self._transcript(agent, facts)).show(messages)
                yield self._call(transcript, entry.message)
                yield from _tool_use(_take_step(steps, entry), entry, agent)
            replies += entry.is_reply
            earlier.add(entry)

    def _new_history(self, *, is_assumed: bool) -> ElidedHistory:
        if is_assumed:
            return ElidedHistory({"n": _KEPT_BY_DEFAULT}, "Old output omitted ({} lines)")
        settings = next(
            (processor for processor in self._processors if processor.get("type") == _LAST_N), None
        )
        return ElidedHistory(settings, "Old environment output: ({} lines omitted)")

    def _check_processors(self, replies: int) -> None:
        """None of them changes the first step's messages."""
        for kind in (processor.get("type") for processor in self._processors if replies):
            if kind not in (_LAST_N, *_WORDS_UNCHANGED):
                raise self._place.error(
                    f"lacks the messages that its history processor {as_text(kind)[:60]!r} made, so what the "
                    "model saw cannot be shown; newer versions of SWE-agent log them"
                )

    def _was_sent_whole(self) -> bool:
        """Whether the run's count of input tokens is too large for a history without its old observations."""
        sizes = list(accumulate((len(flatten(one.message["content"])) for one in self._history), initial=0))
        seen: list[int] = []
        omitted = sent = 0
        for at, entry in enumerate(self._history):
            if entry.is_observation:
                seen.append(sizes[at + 1] - sizes[at])
                omitted += seen[-_KEPT_BY_DEFAULT - 1] if len(seen) > _KEPT_BY_DEFAULT + 1 else 0
            sent += (sizes[at] - omitted) * entry.is_reply
        return whole(self._totals.get("tokens_sent")) * _FEWEST_CHARACTERS_PER_TOKEN > sent

    def _agent(self, entry: HistoryEntry) -> str:
        name = entry.logged.get("agent")
        is_first = entry.logged.get("is_demo") or name in (None, self._history[0].logged.get("agent"))
        return MAIN if is_first else as_text(name)

    def _transcript(self, agent: str, facts: LogFacts) -> Transcript:
        if agent not in self._transcripts:
            self._transcripts[agent] = Transcript(self._place.source, agent)
        transcript = self._transcripts[agent]
        transcript.facts = facts
        transcript.parameters = {
            name: self._model[name] for name in ("temperature", "top_p") if self._model.get(name) is not None
        }
        return transcript

    def _call(self, transcript: Transcript, reply: Json) -> Happening:
        self._calls += 1
        return transcript.step(reply, model=self._model.get("name"))


def _is_trajectory(fields: Json) -> bool:
    first_step = next(iter(dicts(fields.get("trajectory"))), {})
    first_item = next(iter(dicts(fields.get("history"))), {})
    has_history = "role" in first_item and ("agent" in first_item or "trajectory" in fields)
    return has_history or {"query", "response", "action"} <= first_step.keys()


def _run(fields: Json, place: Place) -> ImportedRun:
    if not _is_trajectory(fields):
        raise place.unknown("history", None)
    config, info = as_dict(embedded(fields.get("replay_config"))), as_dict(fields.get("info"))
    status = as_text(info.get("exit_status"))
    run = ImportedRun(
        happenings=[],
        name=as_text(as_dict(config.get("problem_statement")).get("id") or fields.get("instance_id")) or None,
        metadata={name: value for name, value in info.items() if not name.startswith("edited_files")},
        error=status if _CRASHES.search(status) else None,
    )
    if status:
        # Whether a patch is right is decided outside the log.
        gave_up = status.startswith(("exit_", "early_exit")) and not info.get("submission")
        run.outcome = Outcome(passed=False if gave_up else None, label=status)
    run.happenings = _Trajectory(fields, place, as_dict(config.get("agent")), run.notes).happenings()
    return run


def _has_query(step: Json) -> bool:
    return step.get("query") not in (None, [], [{}])


def _is_reply_of(entry: HistoryEntry, step: Json) -> bool:
    action = as_text(entry.logged.get("action", step.get("action")))
    is_same_action = action.strip() == as_text(step.get("action")).strip()
    return is_same_action and flatten(entry.message["content"]) == step.get("response")


def _take_step(steps: deque[Json], reply: HistoryEntry) -> Json:
    """Those before it were replies that the history did not keep."""
    skipped = next((at for at, step in enumerate(steps) if _is_reply_of(reply, step)), None)
    return {} if skipped is None else [steps.popleft() for _ in range(skipped + 1)][-1]


def _tool_use(step: Json, reply: HistoryEntry | None, agent: str) -> Iterator[ToolUse]:
    if action := as_text(step.get("action")).strip():
        calls = reply.message.get("tool_calls") if reply else None
        function: Json = (
            calls[0]["function"] if calls else {"name": action.split()[0], "arguments": {"command": action}}
        )
        yield ToolUse(
            name=function["name"],
            arguments=embedded(function["arguments"]),
            result=step.get("observation"),
            duration=seconds
            if isinstance(seconds := step.get("execution_time"), float) and 0 < seconds < 1e9
            else None,
            agent=agent,
        )
