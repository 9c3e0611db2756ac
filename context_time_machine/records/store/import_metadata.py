"""What an import's metadata says about its names and its earlier forms. An older record has none of it."""

import os
from collections.abc import Container, Iterable
from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.metadata import METADATA_FILE, Metadata

# Enough to know the copies that people keep. A run may be loaded every minute for days.
_MOST_REMEMBERED = 50


def source_of(metadata: Metadata) -> Json:
    return metadata.source or {}


def latest_of(texts: Iterable[str]) -> list[str]:
    """Each once, where it last stands."""
    return list(dict.fromkeys(reversed(list(texts))))[:_MOST_REMEMBERED][::-1]


def listed_in_source(metadata: Metadata, name: str) -> list[str]:
    listed = source_of(metadata).get(name)
    return [text for text in listed if isinstance(text, str)] if isinstance(listed, list) else []


def reading_of(metadata: Metadata) -> Json:
    reading = source_of(metadata).get("reading")
    return reading if isinstance(reading, dict) else {}


def names_of(metadata: Metadata) -> list[str]:
    """Its name, then any others that open it, such as its file's."""
    return [metadata.name, *listed_in_source(metadata, "other_names")]


def successor_of(metadata: Metadata, stored: Container[str]) -> str | None:
    """The record that stands for its run now. If that is deleted, this one counts again."""
    return next((id for id in reversed(metadata.replaced_by) if id in stored and id != metadata.id), None)


def successor_beside(metadata: Metadata, folder: Path) -> str | None:
    ids = (id for id in metadata.replaced_by if id == os.path.basename(id))
    return successor_of(metadata, [id for id in ids if os.path.isfile(folder.parent / id / METADATA_FILE)])
