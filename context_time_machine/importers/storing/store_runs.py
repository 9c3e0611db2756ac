"""Put runs into a store: all of them or none, and each run once, however often it is loaded as it grows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from context_time_machine.common.user_files import user_key
from context_time_machine.importers.memory_record import Import
from context_time_machine.importers.storing.load_results import Stored
from context_time_machine.importers.storing.record_writing import suffix_for, write_import
from context_time_machine.importers.storing.run_settings import GivenSettings, ImportSettings
from context_time_machine.importers.storing.same_run import IncomingRun, Relation, StoredMatch
from context_time_machine.importers.storing.step_marks import marks_of, write_marks
from context_time_machine.importers.storing.stored_imports import RunsOfFile, StoredImports, hashes_of
from context_time_machine.importers.storing.stored_names import StoredNames, source_once_renamed
from context_time_machine.providers.masking import TRAFFIC_RULES
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.metadata import Metadata, read_metadata
from context_time_machine.records.format.outcome import read_outcome
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.bundle import records_of_run
from context_time_machine.records.store.catalog import newest_first
from context_time_machine.records.store.copying import fully_masked
from context_time_machine.records.store.export_places import stage_export
from context_time_machine.records.store.import_metadata import (
    latest_of,
    listed_in_source,
    reading_of,
    source_of,
)
from context_time_machine.records.store.staging import Staging, may_replace, opens, staging_for


def store_runs(
    files: Sequence[Sequence[Import | Record]], root: Path, redactor: Redactor, name: str | None
) -> list[Stored]:
    """`files` has the runs of each. A run that several of them hold gives one row."""
    with staging_for(root) as staging:
        storer = _Storer(root, staging, redactor, name, is_one_run=sum(map(len, files)) == 1)
        for runs in files:
            file = RunsOfFile(getattr(runs, "hashes", set()), getattr(runs, "included", ()))
            for run in runs:
                if isinstance(run, Import):
                    storer.add_import(run, file)
                else:
                    storer.add_export(run)
    return list(storer.rows.values())


class _Storer:
    def __init__(
        self, root: Path, staging: Staging, redactor: Redactor, name: str | None, *, is_one_run: bool
    ) -> None:
        self._root, self._staging, self._key = root, staging, user_key()
        self._redactor, self._name, self._is_one_run = redactor, name, is_one_run
        self._settings = GivenSettings(redactor)
        records = [metadata for _, metadata in newest_first(root) if metadata]
        self._names = StoredNames((metadata.name for metadata in records), name, is_one_run=is_one_run)
        self._imports = StoredImports(records, staging, redactor)
        self._had = set(self._imports.by_id)
        self._first_files: dict[str, Path] = {}
        self.rows: dict[str, Stored] = {}

    def add_import(self, run: Import, file: RunsOfFile) -> None:
        incoming = IncomingRun(run, self._key, self._name if self._is_one_run else None)
        matches = self._imports.matches(incoming, file)
        forms = [match for match in matches if match.relation is not Relation.PART]
        settings = self._settings.with_those_of(
            [match.stored for match in matches],
            self._imports.sharing_text_with(incoming, matches, file),
            source_of(run.metadata)["model"],
        )
        fitting = [match for match in forms if self._fits(match.stored, incoming, settings)]
        closest = next(iter(fitting), None)
        longer = next((match.stored for match in forms if match.relation is Relation.LONGER), None)
        holds_it = closest is not None and closest.relation <= Relation.LONGER
        is_new = False
        if settings.unknown_masks and not holds_it and not self._redactor.patterns:
            stored, matches = self._imports.by_id[settings.unknown_masks[0]], []
            settings.notes = [
                "It is left as it was, since it was stored with --redact patterns that this machine lacks; "
                "give them again to store the rest."
            ]
        elif closest and holds_it and not self._is_worth_marking(closest, incoming, settings):
            stored = closest.stored
            self._relabel(closest, incoming, forms, settings)
        else:
            may_grow = closest and closest.relation in (Relation.SAME, Relation.SHORTER)
            grown = closest.stored if closest and may_grow and self._is_ours_alone(closest.stored) else None
            stored, is_new = self._write(incoming, grown, forms, settings), not holds_it
        file.claimed.add(stored.id)
        if is_new and longer:
            self._replace(stored, longer)
        for match in matches:
            if match.stored.id != stored.id and match.relation is not Relation.LONGER:
                self._replace(match.stored, stored)
            if match.stored.id != stored.id:
                settings.notes += self._about_other_form(match, settings)
        if is_new and (part := self._imports.other_part_of(incoming, file)):
            advice = " Load their files together to get one run." * run.identity.is_trace
            settings.notes.append(f"{part.id} has the same id and other calls, so both count.{advice}")
        notes = [*map(settings.redactor.mask, listed_in_source(run.metadata, "notes")), *settings.notes]
        is_updated = is_new and any(match.stored.id in self._had for match in forms)
        first_file = self._first_files.setdefault(stored.id, run.path)
        self._add_row(stored, notes, is_new=is_new, is_updated=is_updated)
        if first_file != run.path:
            both = f"{first_file} and {run.path} hold the same run, which is stored once."
            self.rows[stored.id].notes.append(settings.redactor.mask(both))

    def add_export(self, export: Record) -> None:
        """It is stored as it is, so any new masks go on first."""
        run = fully_masked(records_of_run(export), self._redactor, TRAFFIC_RULES, files=True)
        id, *children = stage_export(run, self._staging)
        is_new = any(map(self._staging.has, (id, *children)))
        stored = self._imports.by_id.get(id) or read_metadata(self._staging.folder_of(id))
        exported, notes = run[0].metadata, listed_in_source(run[0].metadata, "notes")
        if exported.is_outcome_given and not stored.is_outcome_given:
            self._imports.change(stored, outcome=exported.outcome, is_outcome_given=True)
        elif exported.is_outcome_given and exported.outcome != stored.outcome:
            notes.append(f"It keeps its own outcome; the export's is {read_outcome(exported.outcome)}.")
        if is_new and stored.made_by == "import":
            stored = self._imports.add(stored)
            self._place_among_its_forms(stored)
        if name := self._names.users_name([stored], self._redactor):
            self._rename(stored, name)
        row = self._add_row(stored, list(map(self._redactor.mask, notes)), is_new=is_new, is_updated=False)
        self.rows[id] = replace(row, steps=len(run[0].attempts), children=children)

    def _fits(self, stored: Metadata, incoming: IncomingRun, settings: ImportSettings) -> bool:
        """Whether it has the masks and the model that the run is to have."""
        model = source_of(stored).get("model")
        # An older record does not say which model it was given, but its hash covers that.
        has_model = model == settings.model or (not model and hashes_of(stored)[-1] == incoming.hash)
        return has_model and settings.has_masked(stored)

    def _is_worth_marking(self, match: StoredMatch, incoming: IncomingRun, settings: ImportSettings) -> bool:
        """An older record is written again, which gives it marks, an outcome and a better name."""
        stored = match.stored
        is_exact = hashes_of(stored)[-1] == incoming.hash and not settings.unknown_masks
        return is_exact and not self._imports.is_marked(stored) and self._is_ours_alone(stored)

    def _is_ours_alone(self, stored: Metadata) -> bool:
        return may_replace(self._staging.folder_of(stored.id))

    def _relabel(
        self, match: StoredMatch, incoming: IncomingRun, forms: list[StoredMatch], settings: ImportSettings
    ) -> None:
        stored, run = match.stored, incoming.run.metadata
        if judged := _judged_among([stored, *(form.stored for form in forms)]):
            self._imports.change(stored, outcome=judged.outcome, is_outcome_given=True)
        elif run.outcome and hashes_of(stored)[-1] == incoming.hash:
            label = run.outcome["label"] and settings.redactor.mask(run.outcome["label"])
            self._imports.change(stored, outcome=run.outcome | {"label": label})
        if name := self._names.users_name([stored, *(form.stored for form in forms)], settings.redactor):
            self._rename(stored, name)
        keys, is_exact = listed_in_source(stored, "keys"), hashes_of(stored)[-1] == incoming.hash
        new_keys = [*incoming.keys, *(incoming.places if is_exact else ())]
        if self._imports.is_marked(stored) and not set(keys).issuperset(new_keys):
            # The file has moved, and may grow where it is now.
            self._change_source(stored, keys=latest_of([*keys, *new_keys]))
        reading = reading_of(stored)
        is_same_file = reading.get("digest") == incoming.reading.digest
        if is_same_file and not is_exact and reading.get("is_chosen") and not incoming.reading.is_chosen:
            settings.notes.append("It stays as an earlier --format, --turns or --role read it.")
        if match.relation is Relation.LONGER:
            settings.notes.append("The stored record has more of this run than the file does.")

    def _write(
        self,
        incoming: IncomingRun,
        grown: Metadata | None,
        forms: list[StoredMatch],
        settings: ImportSettings,
    ) -> Metadata:
        id = grown.id if grown else self._free_id(incoming, settings)
        earlier = [form.stored for form in forms if form.relation is not Relation.LONGER]
        metadata = replace(incoming.run.metadata, id=id, patterns=settings.patterns)
        metadata.source = source_of(metadata) | {
            "model": settings.model,
            "hashes": latest_of([*chain(*map(hashes_of, earlier)), incoming.hash]),
            "keys": _carried_over(earlier, "keys", [*incoming.places, *incoming.keys]),
            "kin": _carried_over(earlier, "kin", incoming.kin),
            "reading": incoming.reading._asdict(),
            "about": incoming.about,
            "has_ended": metadata.outcome is not None,
            "marked_with": self._imports.marker,
        }
        if grown and hashes_of(grown)[-1] == incoming.hash:
            metadata.imported_at = grown.imported_at
        if judged := _judged_among([form.stored for form in forms]):
            metadata.outcome, metadata.is_outcome_given = judged.outcome, True
        needs_title = self._names.name_anew(
            metadata, grown, [form.stored for form in forms], settings.redactor
        )
        naming = partial(self._names.distinct, earlier) if needs_title else None
        folder, run = self._staging.new_folder(id), incoming.run._replace(metadata=metadata)
        written = write_import(run, folder, settings.redactor, naming)
        write_marks(folder, marks_of(run.contents, self._key))
        return self._imports.add(written)

    def _rename(self, stored: Metadata, name: str) -> None:
        if stored.source and (name != stored.name or stored.source.get("named_by") != "user"):
            self._change_source(stored, **source_once_renamed(stored, name))
        self._imports.change(stored, name=name)

    def _change_source(self, stored: Metadata, **fields: Any) -> None:
        stored.source = source_of(stored) | fields
        self._staging.change_source(stored.id, **fields)
        self._imports.index(stored)

    def _free_id(self, incoming: IncomingRun, settings: ImportSettings) -> str:
        """A damaged record is replaced, and so is the same form from before it was set aside."""
        infixes = chain([""], map("-0{}".format, count(2)))
        for id in (f"{incoming.hash}{infix}{suffix_for(settings.patterns)}" for infix in infixes):
            folder, known = self._staging.folder_of(id), self._imports.by_id.get(id)
            is_same_form = known and known.replaced_by and hashes_of(known)[-1] == incoming.hash
            if (is_same_form or not opens(folder)) and may_replace(folder):
                break
        return id

    def _replace(self, stored: Metadata, successor: Metadata) -> None:
        """The record stays as it is, for the forks and notes that name it, but no longer counts as a run."""
        for other in (stored, *self._imports.predecessors(stored)):
            if other.id != successor.id:
                ids = latest_of([*other.replaced_by, successor.id])
                self._imports.change(other, replaced_by=ids)
                self._imports.index(other)
        if stored.id not in self._had and stored.id in self.rows and self._staging.has(successor.id):
            del self.rows[stored.id]

    def _place_among_its_forms(self, exported: Metadata) -> None:
        """The store may have the same import, from before or after it grew."""
        *earlier, latest = hashes_of(exported)
        for stored in self._imports.with_hash(latest):
            if hashes_of(stored)[-1] != latest:
                self._replace(exported, stored)
                return
        for stored in (stored for run_hash in earlier for stored in self._imports.with_hash(run_hash)):
            if hashes_of(stored)[-1] in earlier:
                self._replace(stored, exported)
                if judged := _judged_among([exported, stored]):
                    self._imports.change(exported, outcome=judged.outcome, is_outcome_given=True)

    def _about_other_form(self, match: StoredMatch, settings: ImportSettings) -> list[str]:
        stored = match.stored
        if not settings.has_masked(stored):
            command = command_for(self._root, "delete", stored.id)
            return [f"This run is also stored without these masks; `{command}` removes that."]
        if stored.id in settings.unknown_masks and stored.patterns != settings.patterns:
            return [f"It lacks any other masks that {stored.id} has, whose patterns are not on this machine."]
        if match.relation is Relation.LONGER or stored.id not in self._had:
            return []
        lost = f" Calls that only it has: {match.lost_calls:,}." * bool(match.lost_calls)
        return [f"It replaces {stored.id}, which still opens but is no longer listed or counted.{lost}"]

    def _add_row(self, stored: Metadata, notes: list[str], *, is_new: bool, is_updated: bool) -> Stored:
        earlier = self.rows.get(stored.id)
        if earlier and earlier.is_new and not is_new:
            return earlier
        self.rows[stored.id] = Stored(
            id=stored.id,
            name=stored.name,
            steps=stored.totals.steps,
            format=as_text(source_of(stored).get("format")) or "record",
            outcome=read_outcome(stored.outcome),
            is_new=is_new,
            is_updated=is_updated,
            notes=notes,
            path=self._staging.store / stored.id,
        )
        return self.rows[stored.id]


def _carried_over(earlier: list[Metadata], name: str, own: list[str]) -> list[str]:
    return latest_of([*chain(*(listed_in_source(stored, name) for stored in earlier)), *own])


def _judged_among(forms: Iterable[Metadata]) -> Metadata | None:
    return next((stored for stored in forms if stored.is_outcome_given), None)
