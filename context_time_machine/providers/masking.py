"""What the copying of a record needs to know about the traffic in it."""

from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import assembler_for
from context_time_machine.providers.first_prompt import name_under_new_masks
from context_time_machine.providers.framing.sse import split_events
from context_time_machine.providers.streams.skimming import events_may_match
from context_time_machine.providers.streams.stream_log import StreamLog
from context_time_machine.records.format.event_types import StoredHttpCall
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.copying import TrafficRules


def _masked_stream(call: StoredHttpCall, body: bytes, redactor: Redactor) -> bytes:
    assembler = assembler_for(call.start.api)()
    if not events_may_match(body, assembler, redactor):
        return body
    log = StreamLog(assembler, redactor)
    log.add(split_events(body))
    return log.take(everything=True)


def _masked_arguments(body: bytes, redactor: Redactor) -> bytes:
    """Anthropic's tool calls hold their arguments as JSON, where a secret may be a number."""

    def masked(value: Any, is_argument: bool) -> Any:
        if isinstance(value, list):
            return [masked(item, is_argument) for item in value]
        if isinstance(value, dict):
            is_call = str(value.get("type")).endswith("tool_use")
            return {
                key: masked(item, is_argument or (is_call and key == "input")) for key, item in value.items()
            }
        if is_argument and type(value) in (int, float) and redactor.spans(str(value)):
            return redactor.mask(str(value))
        return value

    if b'tool_use"' not in body or not jsonio.is_valid(body):
        return body
    document = jsonio.loads(body)
    result = masked(document, False)
    return body if result == document else jsonio.dumps(result)


TRAFFIC_RULES = TrafficRules(FAMILIES.list_fields, _masked_stream, _masked_arguments, name_under_new_masks)
