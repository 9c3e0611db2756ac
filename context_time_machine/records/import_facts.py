"""What an import's metadata says about its names and its earlier forms. An older record has none of it."""

import os
from collections.abc import Container
from pathlib import Path

from context_time_machine.records.metadata import METADATA_FILE, Metadata


def listed_in_source(metadata: Metadata, name: str) -> list[str]:
    listed = metadata.source and metadata.source.get(name)
    return [text for text in listed if isinstance(text, str)] if isinstance(listed, list) else []


def names_of(metadata: Metadata) -> list[str]:
    """Its name, then any others that open it, such as its file's."""
    return [metadata.name, *listed_in_source(metadata, "other_names")]


def successor_of(metadata: Metadata, stored: Container[str]) -> str | None:
    """The record that stands for its run now. If that is deleted, this one counts again."""
    return next((id for id in reversed(metadata.replaced_by) if id in stored and id != metadata.id), None)


def successor_beside(metadata: Metadata, folder: Path) -> str | None:
    ids = (id for id in metadata.replaced_by if id == os.path.basename(id))
    return successor_of(metadata, [id for id in ids if os.path.isfile(folder.parent / id / METADATA_FILE)])
