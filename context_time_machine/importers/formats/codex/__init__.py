"""Codex's rollouts: Responses items in order, with a file for each sub-agent, fork and revert."""

from collections.abc import Iterator, Sequence

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.codex.inheritance import inheritance_of
from context_time_machine.importers.formats.codex.rollouts import Header, Rollouts, header_of, payload_of
from context_time_machine.importers.formats.codex.thread import Thread
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import ImportedRun
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LACKS_CALLS


def recognises(source: Source) -> bool:
    return any(
        fields.get("type") in ("session_meta", "response_item") and isinstance(fields.get("payload"), dict)
        for fields in source.sample()
    )


def read(source: Source) -> Iterator[ImportedRun]:
    rollouts = Rollouts(source.path)
    for entries in _threads(source.objects()):
        run, left_out = ImportedRun(happenings=[]), agent_logs.LeftOut()
        main = _thread(source, entries, MAIN, rollouts, left_out, run.notes)
        threads = {main.header.id: main}
        waiting = [main]
        for parent in waiting:
            for header, paths in rollouts.sub_agents(parent.header, parent.ended, parent.spawned):
                if header.id in threads:
                    continue
                # The rest are compressed copies, which are not to be loaded as runs of their own.
                other, *_ = (source.including(path) for path in paths)
                name = header.agent or "sub-agent"
                if not header.agent or any(name == thread.agent for thread in waiting):
                    name += f"-{len(threads)}"
                threads[header.id] = _thread(other, other.objects(), name, rollouts, left_out, run.notes)
                waiting.append(threads[header.id])
                run.notes += other.notes
        missing = {id for thread in waiting for id in thread.spawned} - threads.keys()
        run.notes += agent_logs.about_sub_agents(len(threads) - 1, missing)
        reviews_found = sum(thread.header.agent == "review" for thread in waiting)
        if (reviews := main.reviews - reviews_found) > 0:
            run.notes.append(f"No file was found for {reviews:,} of the reviews. {LACKS_CALLS}")
        run.notes += left_out.notes()
        run.id = main.header.run_id or None
        base = main.header.base
        run.kin = [id for id in (main.header.id, main.header.forked_from, base and base.id) if id]
        run.name, run.prompt = rollouts.title(main.header.id) or main.title or None, main.prompt
        run.error = agent_logs.last_failure(main.logged)
        run.happenings = agent_logs.by_time(thread.logged for thread in waiting)
        run.metadata = {name: value for name, value in main.about.items() if "instructions" not in name}
        yield run


def _thread(
    source: Source,
    entries: Sequence[LogEntry],
    agent: str,
    rollouts: Rollouts,
    left_out: agent_logs.LeftOut,
    notes: list[str],
) -> Thread:
    opening: Json = next((fields for fields, _ in entries if fields.get("type") == "session_meta"), {})
    header = header_of(opening)
    inheritance = inheritance_of(source, entries, header, rollouts)
    thread = Thread(source, payload_of(opening), header, agent, left_out)
    thread.read(inheritance, entries)
    if inheritance.missing:
        whose = "Its" if agent == MAIN else f"{agent}'s"
        notes.append(
            f"{whose} earlier history is in the rollout {inheritance.missing}, which is missing, unreadable "
            "or cut short. Steps are marked as lacking it; put that file beside this one."
        )
    elif agent == MAIN and (header.base or inheritance.copied):
        notes.append(agent_logs.about_inheritance(header.base.id if header.base else header.forked_from))
    return thread


def _threads(entries: Sequence[LogEntry]) -> Iterator[Sequence[LogEntry]]:
    """Rollouts that were joined end to end. A fork's second header is its parent's, and begins nothing."""
    start, own_ids = 0, set[str]()
    first: Header | None = None
    for position, (fields, _) in enumerate(entries):
        if fields.get("type") != "session_meta":
            continue
        header = header_of(fields)
        is_revert = first and header.id == first.id and header.base not in (None, first.base)
        if first and (header.id not in own_ids or is_revert):
            yield entries[start:position]
            start, own_ids, first = position, set(), None
        first = first or header
        own_ids |= {header.id, header.forked_from}
    yield entries[start:]
