"""A raw conversation: one list of messages, with a step for each reply in it."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import Any, NamedTuple

from context_time_machine.importers import wire
from context_time_machine.importers.messages import (
    ROLES,
    NotAMessage,
    is_message,
    is_reply,
    read_message,
    reply_facts,
)
from context_time_machine.importers.run import Happening, Remark, Run, Step
from context_time_machine.importers.source import Entry, Source
from context_time_machine.importers.tool_uses import ToolUses
from context_time_machine.importers.usage import usage_in
from context_time_machine.providers.content import flatten
from context_time_machine.providers.editing import DIALECTS
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.events import MAIN
from context_time_machine.records.jsonio import Json
from context_time_machine.records.log_facts import LogFacts
from context_time_machine.records.spool import Spooled

_EXIT = "exit"
_LISTS = ("messages", "traj", "conversation", "conversations", "input")
_READ_ELSEWHERE = frozenset({*_LISTS, "model", "model_id", "system", "instructions", "tools"})


class Logged(NamedTuple):
    item: Json
    # What the log keeps beside the message.
    beside: Json
    time: float | None


def recognises(source: Source) -> bool:
    return any(
        is_message(value) or _list_name(value) or any(map(is_message, as_list(value)[:1]))
        for value, _ in source.entries[:20]
    )


def read(source: Source) -> Iterator[Run]:
    entries = source.entries
    if any(is_message(value) and not _list_name(value) for value, _ in entries):
        yield read_run(source, {}, entries)
        return
    for value, place in entries:
        holder = {"messages": value} if isinstance(value, list) else as_dict(value)
        name = _list_name(holder)
        if name is None:
            raise source.error(place, "has no list of `messages`; add one, or remove it")
        within = f"{place}, " if len(entries) > 1 else ""
        yield read_run(source, holder, numbered(holder[name], within))


def numbered(messages: list[Any], within: str) -> Iterator[Entry]:
    return (Entry(message, f"{within}message {number}") for number, message in enumerate(messages, 1))


def read_messages(source: Source, entries: Iterable[Entry]) -> Iterator[Logged]:
    for value, place in entries:
        try:
            items = read_message(value)
        except NotAMessage as problem:
            raise source.error(place, str(problem)) from None
        beside = reply_facts(value)
        time = source.time(beside.get("timestamp") or as_dict(beside.get("extra")).get("timestamp"), place)
        for item in items:
            if "role" in item and item["role"] not in (*ROLES, _EXIT):
                source.note(f"The role {item['role']!r:.40} at {place} is read as the user's.", "role")
            yield Logged(item, beside, time)


def about(holder: Json, read_elsewhere: Set[str]) -> Json:
    """A run's metadata, and every other field that is not read into its steps."""
    rest = {name: value for name, value in holder.items() if name not in read_elsewhere}
    own = rest.pop("metadata") if isinstance(rest.get("metadata", 0), dict | None) else None
    return rest | as_dict(own)


def read_run(source: Source, holder: Json, entries: Iterable[Entry]) -> Run:
    found = read_messages(source, entries)
    # A holder's messages are in memory already.
    logged: list[Logged] | Spooled[Logged] = list(found) if holder else Spooled(source.scratch, found)
    api = wire.api_of((each.item for each in logged), "anthropic" if holder.get("system") else "chat")
    configured = as_dict(as_dict(as_dict(holder.get("info")).get("config")).get("model")).get("model_name")
    model = holder.get("model_id") or holder.get("model") or configured
    parameters, opening = wire.request_parts(api, holder, model)
    metadata = about(holder, _READ_ELSEWHERE | parameters.keys())
    if wire.api_of_body(body := holder.get("response")) == api:
        # A request, logged with its reply.
        replied = DIALECTS[api].reply_items(as_dict(body))
        logged.extend(Logged(item, {"extra": {"response": body}}, None) for item in dicts(replied))
        metadata.pop("response")
    # mini-swe-agent closes with how it ended, which no model is given.
    endings = [logged.pop()] if logged and logged[-1].item.get("role") == _EXIT else []
    exits = [Remark(text=f"Exit: {flatten(each.item.get('content'))}") for each in endings]
    happenings = _happenings(source, api, parameters, opening, logged)
    return Run(happenings=chain(happenings, exits), name=_name(holder), metadata=metadata)


def _happenings(
    source: Source, api: str, parameters: Json, opening: list[Json], logged: Sequence[Logged]
) -> Iterator[Happening]:
    def fitted() -> Iterator[Logged]:
        every = chain((Logged(item, {}, None) for item in opening), logged)
        return (Logged(wire.fitted(api, item), beside, time) for item, beside, time in every)

    trial = ToolUses(api, source.scratch)
    omits_tools = not parameters.keys() & {"tools", "functions"} and any(
        trial.finished_by(each.item, None, None) for each in fitted()
    )
    facts = LogFacts(is_rebuilt=True, only_grows=True, omits_prompt=omits_tools)
    history, tools, latest = source.histories.empty, ToolUses(api, source.scratch), None

    def next_step() -> Step:
        return Step(api=api, history=history, parameters=parameters, agent=MAIN, started=latest, facts=facts)

    is_answered = True
    for group in _by_reply(api, fitted()):
        if is_answered := is_reply(group[0].item):
            step = _answer(next_step(), group)
            parameters = step.parameters
            yield step
        for item, _, time in group:
            yield from tools.finished_by(item, time, MAIN)
            history, latest = history.plus([item]), time
    if not is_answered:
        yield next_step()


def _by_reply(api: str, logged: Iterable[Logged]) -> Iterator[list[Logged]]:
    """A Responses reply is several items, which the next message or result ends."""
    group: list[Logged] = []
    for each in logged:
        last = group[-1].item if group else {}
        are_both_words = "role" in last and "role" in each.item
        goes_on = api == "responses" and is_reply(last) and is_reply(each.item) and not are_both_words
        if group and not goes_on:
            yield group
            group = []
        group.append(each)
    if group:
        yield group


def _answer(step: Step, group: list[Logged]) -> Step:
    beside = group[-1].beside
    body = as_dict(as_dict(beside.get("extra")).get("response"))
    if wire.api_of_body(body) == step.api:
        step.reply = body
    else:
        finish_reason = beside.get("finish_reason") or beside.get("stop_reason")
        step.reply = wire.reply_body(step.api, [each.item for each in group], finish_reason)
    step.usage, step.ended = usage_in(body) or usage_in(beside), group[-1].time
    if model := body.get("model") or beside.get("model") or beside.get("model_name"):
        step.parameters = step.parameters | {"model": as_text(model)}
    return step


def _list_name(value: Any) -> str | None:
    holder = as_dict(value)
    lists = (name for name in _LISTS if isinstance(holder.get(name), list))
    return next(
        (name for name in lists if name in _LISTS[:2] or any(map(is_message, dicts(holder[name])))), None
    )


def _name(holder: Json) -> str | None:
    if "task_id" in holder and "trial" in holder:
        return f"task-{as_text(holder['task_id'])}-trial-{as_text(holder['trial'])}"
    return as_text(holder.get("instance_id") or holder.get("session_id") or holder.get("name")) or None
