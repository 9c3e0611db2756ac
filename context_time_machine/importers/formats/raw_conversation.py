"""A raw conversation: one list of messages, with a step for each reply in it."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats import mini_swe_agent
from context_time_machine.importers.input.producers import naming_the_producer
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import Happening, ImportedRun, ImportedStep
from context_time_machine.importers.spool import Spooled
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.checked_messages import (
    Logged,
    names_no_role,
    numbered,
    read_messages,
    usage_of_only_step,
)
from context_time_machine.importers.translation.messages import is_message, is_reply
from context_time_machine.importers.translation.misreads import usage_beside
from context_time_machine.importers.translation.outcomes import outcome_in
from context_time_machine.importers.translation.tool_uses import ToolUses
from context_time_machine.importers.translation.traced_calls import read_output
from context_time_machine.importers.translation.usage import usage_in
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts
from context_time_machine.records.format.outcome import Outcome

_LISTS = ("messages", "traj", "conversation", "conversations", "input", "contents")
_READ_ELSEWHERE = frozenset({*_LISTS, "model", "model_id", "system", "instructions", "tools"})
# tau-bench's own test of whether a reward is the full one.
_REWARD_TOLERANCE = 1e-6


def recognises(source: Source) -> bool:
    return any(
        is_message(value) or _list_name(value) or any(map(is_message, as_list(value)[:1]))
        for value, _ in source.entries[:20]
    )


def read(source: Source) -> Iterator[ImportedRun]:
    with naming_the_producer(source):
        yield from _runs(source)


def _runs(source: Source) -> Iterator[ImportedRun]:
    entries = source.entries
    if any(is_message(value) and not _list_name(value) for value, _ in entries):
        yield read_run(source, {}, entries)
        return
    for value, place in entries:
        holder = {"messages": value} if isinstance(value, list) else as_dict(value)
        name = _list_name(holder)
        if name is None:
            raise source.error(place, "has no list of `messages`; add one, or remove it")
        if len(holder[name]) > 1 and all(map(names_no_role, holder[name])):
            raise source.error(
                place, "has messages with no `role`, so its replies are unknown; give each one"
            )
        within = f"{place}, " if len(entries) > 1 else ""
        yield read_run(source, holder, list(numbered(holder[name], within)))


def about(holder: Json, read_elsewhere: Set[str]) -> Json:
    """A run's metadata, and every other field that is not read into its steps."""
    rest = {name: value for name, value in holder.items() if name not in read_elsewhere}
    own = rest.pop("metadata") if isinstance(rest.get("metadata", 0), dict | None) else None
    return rest | as_dict(own)


def read_run(source: Source, holder: Json, entries: Sequence[LogEntry]) -> ImportedRun:
    if mini_swe_agent.is_trajectory(holder, entries):
        return mini_swe_agent.read_run(source, holder, entries)
    found = read_messages(source, entries)
    # A holder's messages are in memory already.
    logged: list[Logged] | Spooled[Logged] = list(found) if holder else Spooled(source.scratch, found)
    _check_speakers(source, logged)
    response = _response(holder, is_awaited=bool(logged) and not is_reply(logged[-1].item))
    answered = read_output(response)
    if answered.problem:
        raise source.error("the response", answered.problem)
    replied = answered.items
    logged.extend(Logged(item, {"extra": {"response": response}}, None) for item in replied)
    usual = wire.api_of_body(response) or ("anthropic" if holder.get("system") else "chat")
    api = wire.api_of((message.item for message in logged), usual)
    model = holder.get("model_id") or holder.get("model") or holder.get("modelId")
    parameters, opening = wire.request_parts(api, holder, model)
    metadata = about(
        holder, _READ_ELSEWHERE | parameters.keys() | ({"response", "choices"} if replied else set())
    )
    usage = None
    if usage_beside(holder):
        replies = [group for group in _by_reply(api, logged) if is_reply(group[0].item)]
        usage = usage_of_only_step(source, holder, len(replies), any(map(_usage, replies)))
    happenings = _happenings(source, api, parameters, opening, logged, usage)
    return ImportedRun(
        happenings=happenings, name=_name(holder), metadata=metadata, outcome=_outcome(holder, metadata)
    )


def _check_speakers(source: Source, logged: Sequence[Logged]) -> None:
    """Some logs of several agents give every message the role `user`."""
    if not any(is_reply(message.item) for message in logged):
        names = {as_text(item.get("name")) for item, _, _ in logged if item.get("role") == "user"}
        if len(names - {""}) > 1:
            problem = "has several named speakers and no reply; give the model's messages the role assistant"
            raise source.error("the conversation", problem)


def _response(holder: Json, *, is_awaited: bool) -> Any:
    """A request may be logged with its reply. Only a provider's whole one can follow a prefilled reply."""
    if is_awaited and "choices" in holder and wire.api_of_body(holder):
        return {name: holder[name] for name in ("id", "model", "choices", "usage") if name in holder}
    response = holder.get("response")
    return response if is_awaited or wire.api_of_body(response) else None


def _outcome(holder: Json, metadata: Json) -> Outcome | None:
    outcome = outcome_in(metadata.items())
    if outcome and outcome.score is not None and holder.keys() >= {"task_id", "reward", "traj"}:
        return replace(outcome, passed=abs(outcome.score - 1) <= _REWARD_TOLERANCE)
    return outcome


def _happenings(
    source: Source,
    api: str,
    parameters: Json,
    opening: list[Json],
    logged: Sequence[Logged],
    usage: Usage | None,
) -> Iterator[Happening]:
    """`usage` is for a conversation whose one reply has none of its own."""

    def fitted() -> Iterator[Logged]:
        every = chain((Logged(item, {}, None) for item in opening), logged)
        return (Logged(wire.fitted(api, item), beside, time) for item, beside, time in every)

    trial = ToolUses(api, source.scratch)
    omits_tools = not parameters.keys() & {"tools", "functions"} and any(
        trial.finished_by(message.item, None, None) for message in fitted()
    )
    facts = LogFacts(is_rebuilt=True, only_grows=True, omits_prompt=omits_tools)
    history, tools, latest = source.histories.empty, ToolUses(api, source.scratch), None

    def next_step() -> ImportedStep:
        # A model was given something, even where the file begins with its reply.
        known = facts if history.length else LogFacts(lacks_history=True)
        return ImportedStep(
            api=api, history=history, parameters=parameters, agent=MAIN, started=latest, facts=known
        )

    is_answered = True
    for group in _by_reply(api, fitted()):
        if is_answered := is_reply(group[0].item):
            step = _answer(next_step(), group)
            parameters, step.usage = step.parameters, step.usage or usage
            yield step
        for item, _, time in group:
            yield from tools.finished_by(item, time, MAIN)
            history, latest = history.plus([item]), time
    if not is_answered:
        yield next_step()


def _by_reply(api: str, logged: Iterable[Logged]) -> Iterator[list[Logged]]:
    """A Responses reply is several items, which the next message or result ends."""
    group: list[Logged] = []
    for message in logged:
        last = group[-1].item if group else {}
        are_both_words = "role" in last and "role" in message.item
        goes_on = (
            FAMILIES[api].splits_replies and is_reply(last) and is_reply(message.item) and not are_both_words
        )
        if group and not goes_on:
            yield group
            group = []
        group.append(message)
    if group:
        yield group


def _answer(step: ImportedStep, group: list[Logged]) -> ImportedStep:
    beside = group[-1].beside
    body = as_dict(as_dict(beside.get("extra")).get("response"))
    if wire.api_of_body(body) == step.api:
        step.reply = body
    else:
        finish_reason = beside.get("finish_reason") or beside.get("stop_reason")
        step.reply = wire.reply_body(step.api, [message.item for message in group], finish_reason)
    step.usage, step.ended = _usage(group), group[-1].time
    if not any(item.get("content") or item.get("tool_calls") for item, _, _ in group):
        step.error = as_text(beside.get("error") or None) or None
    holders = (body, beside, as_dict(beside.get("usage")))
    if model := next(filter(None, (holder.get("model") for holder in holders)), beside.get("model_name")):
        step.parameters = step.parameters | {"model": as_text(model)}
    return step


def _usage(reply: list[Logged]) -> Usage | None:
    beside = reply[-1].beside
    return usage_in(as_dict(as_dict(beside.get("extra")).get("response"))) or usage_beside(beside)


def _list_name(value: Any) -> str | None:
    holder = as_dict(value)
    lists = (name for name in _LISTS if isinstance(holder.get(name), list))
    return next(
        (name for name in lists if name in _LISTS[:2] or any(map(is_message, dicts(holder[name])))), None
    )


def _name(holder: Json) -> str | None:
    if "task_id" in holder and "trial" in holder:
        return f"task-{as_text(holder['task_id'])}-trial-{as_text(holder['trial'])}"
    return (
        as_text(
            holder.get("instance_id") or holder.get("session_id") or holder.get("name") or holder.get("title")
        )
        or None
    )
