"""Plain tools during a rerun or a fork. Only what the record shows to have been a tool run is one again."""

import tempfile
import weakref
from collections import defaultdict
from functools import partial
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.active import playback_scope
from context_time_machine.recorder.core.tool_calls import AnsweredRequest, RequestedCall
from context_time_machine.recorder.tools.plain import runs
from context_time_machine.recorder.tools.plain.pending import calls_in, calls_in_stream
from context_time_machine.records.format.reader import Record, parse_body
from context_time_machine.replay.player.matching.call_matcher import CallMatcher
from context_time_machine.replay.player.matching.comparison import ValueDifference
from context_time_machine.replay.player.recorded_calls import RecordedRequest, RecordedTool, requests_among
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets


class PlainTools:
    def __init__(self, record: Record, matcher: CallMatcher, known_secrets: KnownSecrets) -> None:
        self._record = record
        self._matcher = matcher
        self._known_secrets = known_secrets
        # By the number of the request whose reply they answer.
        self._runs: defaultdict[int, list[RecordedTool]] = defaultdict(list)
        for recorded_call in matcher.tools:
            if recorded_call.start.answers is not None:
                self._runs[recorded_call.start.answers].append(recorded_call)
        # Those whose replies have been served.
        self.due: set[RecordedTool] = set()

    def expect(self, request: RecordedRequest, source: object) -> None:
        """`source` is the player that is serving the reply."""
        if (recorded_calls := self._runs.get(request.number)) and (playing := playback_scope()):
            self.due.update(recorded_calls)
            names = dict.fromkeys(call.start.name for call in recorded_calls)
            read = partial(_calls_of, self._record, self._known_secrets, request)
            runs.expect(*playing, request.number, names, read, weakref.ref(source))

    def recorded_for(self, answer: AnsweredRequest) -> RecordedTool | None:
        unclaimed = (run for run in self._runs.get(answer.reply.number, ()) if not run.is_claimed)
        return next((run for run in unclaimed if run.start.index == answer.place), None)

    def is_traceback_sent(self, recorded_call: RecordedTool) -> bool:
        """Only the tool's own code can raise its exception with the same traceback."""
        if recorded_call.end is None or recorded_call.end.error is None:
            return False
        later = (
            call
            for call in requests_among(self._matcher.recorded_calls)
            if call.step and call.start_at > recorded_call.end_at
        )
        step = next((call for call in later if call.place[:2] == recorded_call.place[:2]), None)
        request = jsonio.dumps(self._matcher.bodies.parsed(step.call)) if step else b""
        return b"Traceback (most recent call last)" in request


def _calls_of(record: Record, known_secrets: KnownSecrets, request: RecordedRequest) -> list[RequestedCall]:
    if not (api := request.start.api):
        return []
    body = known_secrets.reveal_json(record.response_body(request.call))
    if request.end is None or request.end.stream_bytes is not None:
        return calls_in_stream(api, body)
    return calls_in(api, as_dict(parse_body(body)))


def are_temporary_paths(differences: list[ValueDifference]) -> bool:
    """An agent that works in a new temporary folder on every run may put that before the model's paths."""

    def is_temporary(value: Any) -> bool:
        return isinstance(value, str) and tempfile.gettempdir() in value

    return all(
        is_temporary(difference.recorded) and is_temporary(difference.actual) for difference in differences
    )
