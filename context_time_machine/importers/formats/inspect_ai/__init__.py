"""Inspect AI's logs, as JSON or as an `.eval` archive. Each epoch of each sample is a run."""

import re
from collections.abc import Iterator
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.inspect_ai.events import InspectSample
from context_time_machine.importers.formats.inspect_ai.scores import sample_outcome
from context_time_machine.importers.input import archive
from context_time_machine.importers.input.place import Place, first_objects
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import ImportedRun
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.format.import_provenance import LACKS_CALLS

# A log that is still being written has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE = re.compile(r"(samples/.*_epoch_\d+)(/sample)?\.json", re.DOTALL)
_CHUNK = re.compile(r"(samples/.*_epoch_\d+/(?:messages|events|attachments))/(\d{1,12})\.json", re.DOTALL)


def recognises(source: Source) -> bool:
    if archive.is_archive(source):
        return any(name.encode() in source.head for name in (*_HEADERS, "_epoch_"))
    return any(_is_log(fields) or _is_sample(fields) for fields in first_objects(source))


def read(source: Source) -> Iterator[ImportedRun]:
    place = Place(source, "Inspect AI")
    if archive.is_archive(source):
        yield from _archived_runs(place)
        return
    for fields, within in place.documents():
        if _is_sample(fields):
            yield _run({}, fields, within)
            continue
        if not fields.get("samples"):
            raise within.error("holds no samples; run the evaluation without --no-log-samples")
        for sample, sample_place in within.objects(fields["samples"], "sample"):
            yield _run(fields, sample, sample_place)


def _is_log(fields: Json) -> bool:
    return {"task", "model"} <= as_dict(fields.get("eval")).keys()


def _is_sample(fields: Json) -> bool:
    return {"id", "epoch", "input", "target"} <= fields.keys()


def _archived_runs(place: Place) -> Iterator[ImportedRun]:
    with archive.opened(place) as members:
        header = next((as_dict(members.value(name)) for name in _HEADERS if name in members.names), {})
        chunks: dict[str, list[str]] = {}
        for match in sorted(
            filter(None, map(_CHUNK.fullmatch, members.names)), key=lambda found: int(found[2])
        ):
            chunks.setdefault(match[1], []).append(match[0])

        def joined(folder: str) -> list[Any]:
            return [item for name in chunks.get(folder, []) for item in as_list(members.value(name))]

        for match in sorted(filter(None, map(_SAMPLE.fullmatch, members.names)), key=_in_natural_order):
            within = place.within(f"the member {match[0][:200]!r}")
            sample = within.object(members.value(match[0]), "sample")
            if match[2]:
                # A large sample may be split, with its attachments numbered.
                sample["events"] = joined(f"{match[1]}/events")
                sample["events_data"] = {"messages": joined(f"{match[1]}/messages")}
                sample["attachments"] = {
                    str(n): text for n, text in enumerate(joined(f"{match[1]}/attachments"))
                }
            yield _run(header, sample, within)


def _in_natural_order(match: re.Match[str]) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), match[0])


def _run(header: Json, sample: Json, place: Place) -> ImportedRun:
    spec = as_dict(header.get("eval"))
    sample_id, epoch = as_text(sample.get("id")), whole(sample.get("epoch"))
    has_epochs = epoch > 1 or whole(as_dict(spec.get("config")).get("epochs")) > 1
    evaluation = as_text(spec.get("eval_id") or spec.get("task_id") or spec.get("run_id"))
    task = as_text(spec.get("task")).rpartition("/")[2] or "sample"
    about: Json = {name: spec[name] for name in ("task", "model", "eval_id", "run_id") if name in spec}
    about |= {name: sample[name] for name in ("target", "scores", "limit", "metadata") if sample.get(name)}
    retries = len(as_list(sample.get("error_retries")))
    return ImportedRun(
        happenings=InspectSample(sample, place, spec.get("model")).happenings(),
        id=as_text(sample.get("uuid")) or (f"{evaluation} {sample_id} {epoch}" if evaluation else None),
        name=f"{task}-{sample_id}" + (f"-epoch-{epoch}" if has_epochs else ""),
        metadata=about | {"sample_id": sample.get("id"), "epoch": epoch},
        error=as_text(as_dict(error := sample.get("error")).get("message") or error) or None,
        outcome=sample_outcome(sample, as_dict(header.get("results"))),
        notes=[f"Earlier attempts that failed are not logged whole: {retries:,}. {LACKS_CALLS}"]
        * bool(retries),
    )
