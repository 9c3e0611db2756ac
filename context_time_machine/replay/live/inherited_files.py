"""Give a fork the snapshots of its served steps, so that it stands alone once its parent is deleted."""

from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format import layout
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.workspace.copying import copy_objects
from context_time_machine.records.workspace.masking import SnapshotMasker
from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.timeline import Timeline


def inherit_snapshots(parent: Record, terms: Json, root: Path, with_new_patterns: Redactor | None) -> Json:
    """Gives the terms of the fork's snapshots, with the new name of each that had to be `masked` again."""
    layout.create_records_folder(root)
    layout.create_objects_folder(root)
    target, timeline = ObjectStore.of_store(root), Timeline(parent)
    if with_new_patterns is None:
        copy_objects(parent, target)
        return terms
    masker = SnapshotMasker(timeline.store, target, with_new_patterns, Redactor(b""))
    masked = {tree: masker.masked(tree) for tree in timeline.trees}
    return terms | {"start": masked[terms["start"]], "masked": masked}
