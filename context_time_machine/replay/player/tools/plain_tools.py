"""Plain tools during a rerun or a fork. Only what the record shows to have been a tool run is one again."""

import tempfile
import weakref
from collections import defaultdict
from functools import partial
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.players import playback_scope
from context_time_machine.recorder.tools.plain import runs
from context_time_machine.recorder.tools.plain.pending import (
    AnsweredRequest,
    RequestedCall,
    calls_in,
    calls_in_stream,
)
from context_time_machine.records.format.reader import Record, parse_body
from context_time_machine.replay.player.matching.call_matcher import CallMatcher
from context_time_machine.replay.player.matching.comparison import ValueDifference
from context_time_machine.replay.player.recorded_calls import RecordedCall
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets


class PlainTools:
    def __init__(self, record: Record, script: CallMatcher, vault: KnownSecrets) -> None:
        self._record = record
        self._script = script
        self._vault = vault
        # By the number of the request whose reply they answer.
        self._runs: defaultdict[int, list[RecordedCall]] = defaultdict(list)
        for cue in script.cues:
            if cue.is_plain:
                self._runs[cue.start["answers"]].append(cue)
        self._due: set[RecordedCall] = set()

    def expect(self, request: RecordedCall, source: object) -> None:
        """`source` is the player that is serving the reply."""
        if (cues := self._runs.get(request.number)) and (playing := playback_scope()):
            self._due.update(cues)
            names = dict.fromkeys(cue.start["name"] for cue in cues)
            read = partial(_calls_of, self._record, self._vault, request)
            runs.expect(*playing, request.number, names, read, weakref.ref(source))

    @property
    def due(self) -> set[RecordedCall]:
        """Those whose replies have been served."""
        return self._due

    def recorded_for(self, answer: AnsweredRequest) -> RecordedCall | None:
        cues = self._runs.get(answer.reply.number, ())
        return next(
            (cue for cue in cues if cue.start.get("index") == answer.place and not cue.is_claimed), None
        )

    def is_traceback_sent(self, cue: RecordedCall) -> bool:
        """Only the tool's own code can raise its exception with the same traceback."""
        if "error" not in cue.end:
            return False
        later = (each for each in self._script.cues if each.step and each.start_at > cue.end_at)
        step = next((each for each in later if each.place[:2] == cue.place[:2]), None)
        request = jsonio.dumps(self._script.bodies.parsed(step.call)) if step else b""
        return b"Traceback (most recent call last)" in request


def _calls_of(record: Record, vault: KnownSecrets, request: RecordedCall) -> list[RequestedCall]:
    body = vault.reveal_json(record.response_body(request.call))
    if "stream_bytes" in request.end or not request.end:
        return calls_in_stream(request.start.get("api", "responses"), body)
    return calls_in(as_dict(parse_body(body)))


def are_temporary_paths(differences: list[ValueDifference]) -> bool:
    """An agent that works in a new temporary folder on every run may put that before the model's paths."""

    def is_temporary(value: Any) -> bool:
        return isinstance(value, str) and tempfile.gettempdir() in value

    return all(
        is_temporary(difference.recorded) and is_temporary(difference.actual) for difference in differences
    )
