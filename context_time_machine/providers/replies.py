"""A recorded response, read as its API family would have given it whole."""

from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.family import Family
from context_time_machine.providers.framing.sse import looks_like_events, split_events
from context_time_machine.providers.neutral import Usage
from context_time_machine.records.format.event_types import StoredHttpCall
from context_time_machine.records.format.reader import Record, parse_body


def family_of(call: StoredHttpCall) -> Family:
    return FAMILIES[call.start.api]


def read_body(family: Family, body: bytes) -> Any:
    """A stream is assembled into the body that it stands for."""
    return family.assembler().add_all(split_events(body)) if looks_like_events(body) else parse_body(body)


def read_response(record: Record, call: StoredHttpCall) -> Any:
    body = record.response_body(call)
    return read_body(family_of(call), body) if call.start.api else parse_body(body)


def usage_of_other_call(reply: Json) -> tuple[Family, Usage] | None:
    """Of a call that is not a step, such as an embedding or a compaction."""
    for family in FAMILIES.values():
        if family.token_billed_paths and (usage := family.read_usage(reply)):
            return family, usage
    return None
