"""What the user first asked, by which a run is named."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Role
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.import_metadata import source_of
from context_time_machine.records.store.titles import after_tags, title_of, without_number

_MOST_MESSAGES = 50
# How coding agents open the messages that they send in the user's name.
_NOT_THE_USERS = ("# AGENTS.md", "Caveat: The messages below", "This is the Gemini CLI. We are setting up")


def first_prompt(api: str, history: Iterable[Any]) -> str:
    """Text that is all inside tags is the harness's, unless there is no other."""
    tagged = ""
    for text in _users_texts(api, islice(history, _MOST_MESSAGES)):
        if after_tags(text):
            return text
        tagged = text
    return tagged


def opening_prompt(record: Record) -> str:
    """That of its first step."""
    with suppress(DamagedRecord, LookupError):
        return first_prompt(*_first_history(record))
    return ""


def name_under_new_masks(copy: Record) -> str:
    """A name that was cut from a prompt may end in a part of something that is now masked."""
    metadata = copy.metadata
    if source_of(metadata).get("named_by") != "prompt":
        return metadata.name
    with suppress(DamagedRecord, LookupError):
        titles = map(title_of, _users_texts(*_first_history(copy)))
        if not {metadata.name, without_number(metadata.name)}.isdisjoint(titles):
            return metadata.name
    return title_of(opening_prompt(copy)) or metadata.id


def _first_history(record: Record) -> tuple[str, Iterator[Any]]:
    call = record.attempts[min(record.attempts, default=0)][0]
    api = call.start.api
    return api, map(record.message, record.snapshot(call).lists[FAMILIES[api].history_field])


def _users_texts(api: str, history: Iterable[Any]) -> Iterator[str]:
    messages = (message for item in history for message in FAMILIES[api].read_item(item))
    parts = (part for message in messages if message.role is Role.USER for part in message.parts)
    texts = (part.text for part in parts if part.kind == "text" and part.text.strip())
    return (text for text in texts if not text.lstrip().startswith(_NOT_THE_USERS))
