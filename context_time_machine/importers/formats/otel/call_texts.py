"""Python's OpenAI instrumentation leaves the text out of an earlier reply's event if that calls a tool."""

from collections.abc import Iterator

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.spool import SpillDict, Spool
from context_time_machine.importers.translation.traces import TraceSpan
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.payloads import digest

# Two replies made the same calls with different words.
_IN_DOUBT = -1


class CallTexts:
    """What each reply said beside its calls. A call with no parent span is a trace of its own."""

    def __init__(self, scratch: Spool) -> None:
        self._scratch = scratch
        self._offsets: SpillDict[bytes, int] = SpillDict()

    def remember(self, span: TraceSpan) -> None:
        for reply in (item for item in span.answered.items if item.get("tool_calls")):
            text = reply.get("content") or None
            for key in _keys(span.trace, reply):
                if (offset := self._offsets.get(key)) is None:
                    self._offsets[key] = self._scratch.put(text)
                elif offset != _IN_DOUBT and self._scratch.get(offset) != text:
                    self._offsets[key] = _IN_DOUBT

    def restore(self, span: TraceSpan) -> None:
        """Once every reply has been remembered."""
        asked = span.asked
        callers = [item for item in asked.items if item.get("tool_calls")]
        # One that has its text shows that this tracer keeps it.
        if not (asked.may_lack_text and asked.is_known) or any(item.get("content") for item in callers):
            return
        for item in callers:
            found = (self._offsets.get(key) for key in _keys(span.trace, item))
            offset = next((offset for offset in found if offset is not None), _IN_DOUBT)
            if offset == _IN_DOUBT:
                asked.is_rebuilt, asked.is_known = True, False
            elif text := self._scratch.get(offset):
                asked.is_rebuilt, item["content"] = True, text


def _keys(trace: str, message: Json) -> Iterator[bytes]:
    """For its own trace, and then for the whole file. Some servers give every call the same id."""
    calls = [
        [as_text(call.get("id")), *map(as_dict(call.get("function")).get, ("name", "arguments"))]
        for call in dicts(message["tool_calls"])
    ]
    return (digest(jsonio.dumps([scope, calls])) for scope in (trace, None))
