"""OpenHands' events: in a list, in a line of an evaluation's output, or in a file each."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.openhands.actions import ActionLog, is_action_event
from context_time_machine.importers.formats.openhands.sdk_events import SdkLog, is_sdk_event
from context_time_machine.importers.input import archive
from context_time_machine.importers.input.place import Place, first_objects
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import ImportedRun
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.outcome import Outcome

_PRODUCER = "OpenHands"
_LISTS = ("history", "events", "items", "trajectory")
_EVENT_FILE = re.compile(r"(?:event[-_])?(\d{1,12})(?:[-_][\w-]+)?\.json")
_STATE_FILE = "base_state.json"

_Events = list[tuple[Json, Place]]


def recognises(source: Source) -> bool:
    if archive.is_archive(source):
        return b"event_0" in source.head
    return any(
        _is_event(fields) or _list_name(fields) or _is_state(fields) for fields in first_objects(source)
    )


def read(source: Source) -> Iterator[ImportedRun]:
    place = Place(source, _PRODUCER)
    if archive.is_archive(source):
        with archive.opened(place) as members:
            about = as_dict(members.value("meta.json")) if "meta.json" in members.names else {}
            named = ((name, place.within(f"the member {name[:200]!r}")) for name in _in_order(members.names))
            yield _run(
                about,
                [(within.object(members.value(name), "event"), within) for name, within in named],
                source,
            )
    elif any(map(_is_event, first_objects(source))):
        yield _from_events(list(place.documents()), source)
    else:
        for holder, within in place.documents():
            if name := _list_name(holder):
                yield _run(holder, list(within.objects(_unpaired(holder[name]), "event")), source)
            elif _is_state(holder) and source.path:
                yield _run(holder, _event_files(source.path.with_name("events"), source), source)
            elif "instance_id" in holder and not holder.get("history"):
                # An instance that failed before its agent began.
                yield ImportedRun(happenings=[])
            else:
                raise within.unknown("list of events", None)


def _is_event(fields: Json) -> bool:
    return is_sdk_event(fields) or is_action_event(fields)


def _is_state(fields: Json) -> bool:
    return {"agent", "workspace", "max_iterations"} <= fields.keys() and "llm" in as_dict(fields["agent"])


def _list_name(holder: Json) -> str | None:
    return next(
        (name for name in _LISTS if any(map(_is_event, dicts(_unpaired(as_list(holder.get(name))[:5]))))),
        None,
    )


def _unpaired(events: list[object]) -> list[object]:
    """Early evaluations list each action together with its observation."""
    return [event for item in events for event in (item if isinstance(item, list) else [item])]


def _in_order(names: list[str]) -> list[str]:
    numbered = (
        (int(match[1]), name) for name in names if (match := _EVENT_FILE.fullmatch(os.path.basename(name)))
    )
    return [name for _, name in sorted(numbered)]


def _from_events(events: _Events, source: Source) -> ImportedRun:
    """The first of a conversation's event files stands for them all."""
    path = source.path and source.path.absolute()
    if not (path and len(events) == 1 and (match := _EVENT_FILE.fullmatch(path.name))):
        return _run({}, events, source)
    if int(match[1]):
        raise events[0][1].error("is one event of a conversation; load the conversation's folder")
    state = (
        path.parent.with_name(_STATE_FILE) if path.parent.name == "events" else path.with_name("meta.json")
    )
    holder = next(Source(state, None, source.histories).sample(), {}) if state.is_file() else {}
    return _run(holder, _event_files(path.parent, source), source)


def _event_files(folder: Path, source: Source) -> _Events:
    paths = [folder / name for name in _in_order([path.name for path in folder.glob("*.json")])]
    if not paths:
        raise Place(source, _PRODUCER).error(
            "has no `events` folder beside it; load the conversation's folder"
        )
    files = (
        source if source.path and path == source.path.absolute() else source.including(path) for path in paths
    )
    return [event for file in files for event in Place(file, _PRODUCER).documents()]


def _run(holder: Json, events: _Events, source: Source) -> ImportedRun:
    is_sdk = any(is_sdk_event(event) for event, _ in events)
    log = SdkLog(source, holder, events) if is_sdk else ActionLog(source, holder, events)
    happenings = list(log.happenings())
    first = events[0][0] if events else {}
    if holder.get("next_page_id"):
        source.note("This is one page of a conversation's events, and more follow it.")
    return ImportedRun(
        happenings=happenings,
        # An action's id is only its number.
        id=" ".join(as_text(first.get(name)) for name in ("id", "timestamp"))
        if first.get("timestamp")
        else None,
        name=as_text(holder.get("instance_id") or holder.get("title")) or None,
        metadata={name: holder[name] for name in ("instance_id", "attempt", "report") if holder.get(name)},
        error=as_text(holder.get("error")) or log.error,
        outcome=_outcome(holder),
    )


def _outcome(holder: Json) -> Outcome | None:
    result = as_dict(holder.get("test_result"))
    for report in (as_dict(holder.get("report")), as_dict(result.get("report")), result, holder):
        if isinstance(resolved := report.get("resolved"), bool):
            return Outcome(passed=resolved, label="resolved" if resolved else "unresolved")
    return None
