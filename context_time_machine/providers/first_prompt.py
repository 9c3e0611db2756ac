"""What the user first asked, by which a run is named."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from context_time_machine.errors import DamagedRecord
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Role
from context_time_machine.records.reader import Record
from context_time_machine.records.titles import after_tags, title_of

_MOST_MESSAGES = 50
# How coding agents open the messages that they send in the user's name.
_NOT_THE_USERS = ("# AGENTS.md", "Caveat: The messages below", "This is the Gemini CLI. We are setting up")


def first_prompt(api: str, history: Iterable[Any]) -> str:
    """Text that is all inside tags is the harness's, unless there is no other."""
    tagged = ""
    for item in islice(history, _MOST_MESSAGES):
        for message in FAMILIES[api].read_item(item):
            for part in message.parts if message.role is Role.USER else ():
                if part.kind != "text" or part.text.lstrip().startswith(_NOT_THE_USERS):
                    continue
                if after_tags(part.text):
                    return part.text
                tagged = part.text if part.text.strip() else tagged
    return tagged


def opening_prompt(record: Record) -> str:
    """That of its first step."""
    with suppress(DamagedRecord, LookupError):
        call = record.attempts[min(record.attempts, default=0)][0]
        api = call.start.fields["api"]
        lines = record.snapshot(call).lists[FAMILIES[api].history_field]
        return first_prompt(api, map(record.message, lines))
    return ""


def name_under_new_masks(copy: Record) -> str:
    """A name that was cut from a prompt may end in a part of something that is now masked."""
    metadata = copy.metadata
    if (metadata.source or {}).get("named_by") != "prompt":
        return metadata.name
    title = title_of(opening_prompt(copy))
    return metadata.name if title and metadata.name.startswith(f"{title} (") else title or metadata.id
