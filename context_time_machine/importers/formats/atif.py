"""The Agent Trajectory Interchange Format, which Harbor and others write."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.inspect_ai.scores import score_outcome
from context_time_machine.importers.input.place import Place, first_objects
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedRun, Remark, ToolUse
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import REBUILT, Transcript, unused_name
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.usage import read_counts, whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LACKS_CALLS
from context_time_machine.records.format.outcome import Outcome

_PRODUCER = "ATIF"
_COUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens")

_Located = tuple[Json, Place]


def recognises(source: Source) -> bool:
    return any(as_text(fields.get("schema_version")).startswith("ATIF") for fields in first_objects(source))


def read(source: Source) -> Iterator[ImportedRun]:
    for fields, place in Place(source, _PRODUCER).documents():
        trial = _trial_result(source)
        first_step = next(iter(dicts(fields.get("steps"))), {})
        # A session's id is shared by its sub-agents and its continuations.
        ids = [as_text(fields.get(name)) for name in ("session_id", "trajectory_id")]
        about = {
            name: fields[name]
            for name in ("schema_version", "notes", "final_metrics", "extra")
            if name in fields
        }
        agent = {
            name: value for name, value in as_dict(fields.get("agent")).items() if name != "tool_definitions"
        }
        yield ImportedRun(
            happenings=_Family(source).happenings(fields, place, MAIN),
            id=" ".join(filter(None, [*ids, as_text(first_step.get("timestamp"))])) if any(ids) else None,
            name=as_text(trial.get("trial_name")) or None,
            metadata=about | {"agent": agent},
            error=as_text(as_dict(trial.get("exception_info")).get("exception_message")) or None,
            outcome=_outcome(fields, trial),
        )


class _Family:
    """A trajectory, with its sub-agents and its continuations. Each is read once."""

    def __init__(self, source: Source) -> None:
        self.names = {MAIN}
        self._source = source
        self._files = {os.path.realpath(source.path)} if source.path else set()

    def happenings(self, fields: Json, place: Place, agent: str) -> Iterator[Happening]:
        found: _Located | None = (fields, place)
        is_continued = False
        while found:
            yield from _Trajectory(self, *found, agent, is_continued=is_continued).happenings()
            if found[1].source is not self._source:
                for note in found[1].source.notes:
                    self._source.note(note)
            found, is_continued = self.file(found[0].get("continued_trajectory_ref"), found[1]), True

    def sub_agent(self, fields: Json, place: Place) -> Iterator[Happening]:
        name = as_text(as_dict(fields.get("agent")).get("name")) or "sub-agent"
        return self.happenings(fields, place, unused_name(name, self.names))

    def file(self, reference: Any, place: Place) -> _Located | None:
        """Only from the first file's own folder, so that a log cannot bring in whatever it names."""
        if not reference:
            return None
        if self._source.path and place.source.path:
            with suppress(ValueError):
                path = os.path.realpath(place.source.path.parent / as_text(reference))
                if path in self._files:
                    return None
                if Path(path).is_relative_to(self._source.path.parent.resolve()) and os.path.isfile(path):
                    self._files.add(path)
                    return next(Place(self._source.including(Path(path)), _PRODUCER).documents(), None)
        self._source.note(
            f"The trajectory {as_text(reference)!r:.200} was not found beside this one. {LACKS_CALLS}", "file"
        )
        return None


class _Trajectory:
    def __init__(
        self, family: _Family, fields: Json, place: Place, agent: str, *, is_continued: bool
    ) -> None:
        if not as_text(fields.get("schema_version", "ATIF-v1")).startswith("ATIF-v1"):
            raise place.unknown("version", fields["schema_version"])
        self._family, self._source = family, place.source
        self._agent = as_dict(fields.get("agent"))
        self._steps = list(place.objects(fields.get("steps"), "step"))
        embedded = place.objects(fields.get("subagent_trajectories"), "sub-agent")
        self._embedded = {
            as_text(one.get("trajectory_id")) or within.where: (one, within) for one, within in embedded
        }
        self._parameters, _ = wire.request_parts("chat", {"tools": self._agent.get("tool_definitions")}, None)
        steps = [step for step, _ in self._steps]
        has_prompt = bool(steps) and steps[0].get("source") == "system" and not _management(steps[0])
        lacks_tools = not self._parameters and any(step.get("tool_calls") for step in steps)
        only_grows = not is_continued and not any(map(_management, steps))
        self._facts = replace(REBUILT, omits_prompt=not has_prompt or lacks_tools, only_grows=only_grows)
        self._transcripts = {"": Transcript(self._source, agent, self._facts)}
        if is_continued:
            self._transcripts[""].mark_compacted()

    def happenings(self) -> Iterator[Happening]:
        copies = _copied_positions([step for step, _ in self._steps])
        for position, (step, place) in enumerate(self._steps):
            transcript = self._transcript(step)
            observation = place.object(step.get("observation") or {}, "observation")
            results = list(place.objects(observation.get("results"), "result"))
            if step.get("source") == "agent":
                happenings = self._agent_step(step, place, transcript, results, is_copy=position in copies)
            elif step.get("source") in ("system", "user"):
                happenings = self._other_step(step, place, transcript, results)
            else:
                raise place.unknown("source", step.get("source"))
            if position not in copies:
                yield from happenings
                for result, within in results:
                    yield from self._sub_agents(result, within)
        for found in self._embedded.values():
            yield from self._family.sub_agent(*found)
        for transcript in self._transcripts.values():
            yield from transcript.unanswered()

    def _transcript(self, step: Json) -> Transcript:
        """Harbor puts the steps of Claude Code's sub-agents among those of the main one."""
        extra = as_dict(step.get("extra"))
        key = (as_text(extra.get("agent_id")) or "sub-agent") if extra.get("is_sidechain") else ""
        if key not in self._transcripts:
            self._transcripts[key] = Transcript(
                self._source, unused_name(key, self._family.names), self._facts
            )
        return self._transcripts[key]

    def _agent_step(
        self, step: Json, place: Place, transcript: Transcript, results: list[_Located], *, is_copy: bool
    ) -> list[Happening]:
        time = place.time(step.get("timestamp"))
        blocks, thinking = _blocks(step.get("message"), place), as_text(step.get("reasoning_content"))
        logged = list(place.objects(step.get("tool_calls"), "tool call"))
        calls = [
            chat.tool_call(
                call.get("tool_call_id"), within.text(call, "function_name"), call.get("arguments")
            )
            for call, within in logged
        ]
        answers, loose = _paired([call["id"] for call in calls], results)
        reply = chat.assistant(blocks, calls, thinking)
        happenings = [] if is_copy else self._model_call(step, transcript, reply, time)
        # One result for several commands: they were written in the reply's text, and it came as the user's.
        is_written = bool(calls and loose and not answers)
        for call, (fields, _) in zip(calls, logged, strict=True):
            if (answer := loose if is_written else answers.get(call["id"])) is not None:
                name, arguments = fields["function_name"], fields.get("arguments")
                happenings.append(
                    ToolUse(
                        name=name,
                        arguments=arguments,
                        result=flatten(answer),
                        agent=transcript.agent,
                        started=time,
                    )
                )
        if is_written:
            written = ("{name} {arguments}".format(**call["function"]) for call in calls)
            reply, calls = chat.assistant([*blocks, *written], thinking=thinking), []
        transcript.add(reply, time=time)
        for call in calls:
            answer = answers.get(call["id"], [chat.RESULT_NOT_LOGGED])
            transcript.add(chat.tool_result(call["id"], answer), is_partial=call["id"] not in answers)
        if loose:
            transcript.add(chat.message("user", loose))
        # Its tools took a time that is not logged, so the start of the next step is unknown.
        transcript.clock = None if results else transcript.clock
        return happenings

    def _model_call(
        self, step: Json, transcript: Transcript, reply: Json, time: float | None
    ) -> list[Happening]:
        if step.get("llm_call_count") == 0:
            return []
        metrics = as_dict(step.get("metrics"))
        counts = {name: metrics[name] for name in _COUNTS if name in metrics}
        extra = {
            name: count
            for name, count in as_dict(metrics.get("extra")).items()
            if "cache" in name or "reasoning" in name
        }
        if is_several := (calls := whole(step.get("llm_call_count"))) > 1:
            self._source.note(
                "A step stands for several model calls, and its counts are their sum.", "several"
            )
        effort = step.get("reasoning_effort")
        transcript.parameters = self._parameters | (
            {"reasoning_effort": effort} if isinstance(effort, str) else {}
        )
        usage = read_counts(counts | extra, cache_is_apart=False)
        model = step.get("model_name") or self._agent.get("model_name")
        call = transcript.step(reply, model=model, usage=None if is_several else usage, ended=time)
        if is_several:
            call.usage, call.facts = usage, replace(call.facts, lacks_history=True, summed_calls=calls)
        return [call]

    def _other_step(
        self, step: Json, place: Place, transcript: Transcript, results: list[_Located]
    ) -> list[Happening]:
        time = place.time(step.get("timestamp"))
        blocks, observed = _blocks(step.get("message"), place), _paired([], results)[1]
        boundary = _management(step).get("boundary")
        if boundary == "replace" and any(observed):
            transcript.arrange([])
            transcript.mark_compacted()
            transcript.facts = replace(transcript.facts, omits_prompt=True)
        elif boundary in ("replace", "truncate"):
            transcript.lose_earlier()
        elif boundary not in (None, "append"):
            raise place.unknown("context boundary", boundary)
        # A boundary's own message only tells the reader what happened.
        is_told = bool(boundary) and step["source"] == "system" and (boundary != "append" or any(observed))
        if any(blocks) and not is_told:
            transcript.add(chat.message(step["source"], blocks), time=time)
        if any(observed):
            transcript.add(chat.message("user", observed), time=time)
        return [Remark(text=flatten(blocks), started=time)] if is_told else []

    def _sub_agents(self, result: Json, place: Place) -> Iterator[Happening]:
        for reference, _ in place.objects(result.get("subagent_trajectory_ref"), "sub-agent reference"):
            found = self._embedded.pop(as_text(reference.get("trajectory_id")), None)
            if found := found or self._family.file(reference.get("trajectory_path"), place):
                yield from self._family.sub_agent(*found)


def _management(step: Json) -> Json:
    return as_dict(as_dict(step.get("extra")).get("context_management"))


def _copied_positions(steps: list[Json]) -> set[int]:
    """The steps that another trajectory made. Some producers also mark all that a compaction replaced."""
    copied, is_replaced = set(), False
    for position, step in reversed(list(enumerate(steps))):
        if _management(step).get("boundary") == "replace":
            is_replaced = True
        elif not step.get("is_copied_context"):
            is_replaced = False
        elif not is_replaced:
            copied.add(position)
    return copied


def _paired(
    call_ids: list[str], results: list[_Located]
) -> tuple[dict[str, list[chat.Block]], list[chat.Block]]:
    """The results by call, and those of no call."""
    filled = [(result, place) for result, place in results if result.get("content") is not None]
    named = [as_text(result.get("source_call_id")) for result, _ in filled]
    answers: dict[str, list[chat.Block]] = {}
    loose: list[chat.Block] = []
    in_order = not any(named) and len(named) == len(call_ids)
    for call_id, (result, place) in zip(call_ids if in_order else named, filled, strict=True):
        (answers.setdefault(call_id, []) if call_id in call_ids else loose).extend(
            _blocks(result["content"], place)
        )
    return answers, loose


def _blocks(content: Any, place: Place) -> list[chat.Block]:
    if isinstance(content, str):
        return [content]
    blocks: list[chat.Block] = []
    for part, within in place.objects(content, "part"):
        if part.get("type") == "text":
            blocks.append(within.text(part, "text"))
        elif part.get("type") in ("image", "audio"):
            blocks.append(chat.media(part["type"], within.text(as_dict(part.get("source")), "path")))
        else:
            raise within.unknown("content type", part.get("type"))
    return blocks


def _trial_result(source: Source) -> Json:
    """Harbor keeps a trial's reward in `result.json`, beside the agent's folder."""
    path = source.path and source.path.absolute()
    if (
        path
        and path.parent.name == "agent"
        and os.path.isfile(result := path.parent.with_name("result.json"))
    ):
        try:
            return next(
                (one for one in Source(result, None, source.histories).sample() if "trial_name" in one), {}
            )
        except BadInput as error:
            source.note(f"The trial's result is left out: {error}.")
    return {}


def _outcome(fields: Json, trial: Json) -> Outcome | None:
    """The format has no field for it, so producers use `extra`. Inspect's export has its `scores` there."""
    rewards, extra = (
        as_dict(as_dict(trial.get("verifier_result")).get("rewards")),
        as_dict(fields.get("extra")),
    )
    holders = (rewards, extra, as_dict(as_dict(fields.get("final_metrics")).get("extra")))
    for reward in (
        *(holder.get("reward") for holder in holders),
        *(rewards.values() if len(rewards) == 1 else ()),
    ):
        if outcome := score_outcome(reward, is_accuracy=True):
            return outcome
    return score_outcome(next(iter(as_dict(extra.get("scores")).values()), None))
