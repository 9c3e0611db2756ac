"""Find the recorded call that the agent is asking for, by its content."""

import re
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.records.format.payloads import MARKER
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.request_bodies import RequestBodies
from context_time_machine.records.masking.redaction import TAG
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.player.matching.comparable import comparable, route_of
from context_time_machine.replay.player.matching.comparison import ValueComparison, ValueDifference
from context_time_machine.replay.player.matching.ignore import IgnoreRules
from context_time_machine.replay.player.matching.masks import MaskMatcher
from context_time_machine.replay.player.matching.mismatch import distance, excerpts
from context_time_machine.replay.player.recorded_calls import RecordedCall, RecordedCalls

# Concurrent calls arrive a little out of order. Comparing bytes is cheap enough to look this far ahead.
_LOOK_AHEAD = 8
_NEAREST_AMONG = 32
_REQUESTS = ""
_INDIRECT = re.compile(b"|".join(map(re.escape, (MARKER, jsonio.dumps(TAG)))))

Compare = Callable[[RecordedCall], ValueComparison]


class CallMatcher:
    def __init__(self, record: Record, rules: IgnoreRules, masks: MaskMatcher, findings: Findings) -> None:
        self.call_index = RecordedCalls(record)
        self.recorded_calls = self.call_index.all()
        self.bodies = RequestBodies(record)
        # The ids of the stored conversations that the agent has used this time.
        self.conversations: set[str] = set()
        self._record = record
        self._rules = rules
        self._masks = masks
        self._findings = findings
        self._lock = threading.RLock()
        self._arguments: dict[RecordedCall, Json] = {}
        # By tool name, in recorded order. A plain dict would walk past all its claimed ones on every call.
        self._unclaimed: defaultdict[str, OrderedDict[RecordedCall, None]] = defaultdict(OrderedDict)
        for recorded_call in self.recorded_calls:
            self._unclaimed[_group(recorded_call)][recorded_call] = None

    def claim_request(self, request: HttpRequest, scope: Scope) -> RecordedCall | None:
        with self._lock:
            for recorded_call in islice(self._unclaimed[_REQUESTS], _LOOK_AHEAD):
                if recorded_call.place == scope.place and self._is_verbatim(recorded_call, request):
                    return self._claim(recorded_call)
            method = request.method
            candidates = (
                call for call in self._candidates(_REQUESTS, scope) if call.start["method"] == method
            )
            return self._claim_first(candidates, self._request_comparer(request))

    def claim_tool(self, name: str, call: Json, scope: Scope) -> RecordedCall | None:
        with self._lock:
            first = next(iter(self._unclaimed[name]), None)
            if first and first.place == scope.place and _is_same_plain_call(first, call):
                return self._claim(first)
            return self._claim_first(self._candidates(name, scope), self._tool_comparer(call))

    def claim_among(
        self, among: Container[RecordedCall], name: str, call: Json, scope: Scope
    ) -> RecordedCall | None:
        with self._lock:
            candidates = (call for call in self._candidates(name, scope) if call in among)
            return self._claim_first(candidates, self._tool_comparer(call))

    def claim_despite_differences(self, recorded_call: RecordedCall) -> bool:
        with self._lock:
            return not recorded_call.is_claimed and bool(self._claim(recorded_call))

    def differences(self, recorded_call: RecordedCall, call: Json) -> list[ValueDifference]:
        with self._lock:
            return list(self._tool_comparer(call)(recorded_call).differences())[::-1]

    def claim_renamed(self, name: str, scope: Scope, among: Container[RecordedCall]) -> RecordedCall | None:
        """The next call to a store whose conversation has another id on every run."""
        with self._lock:
            alike = (call for call in self._candidates(name, scope) if call in among)
            recorded_call = next(
                (call for call in alike if self._conversation_of(call) not in self.conversations),
                None,
            )
            return recorded_call and self._claim(recorded_call)

    def _conversation_of(self, recorded_call: RecordedCall) -> Any:
        return as_dict(self._record.value(recorded_call.call.start, "arguments")).get("session")

    def answered_before(self, name: str, call: Json) -> RecordedCall | None:
        """The latest such call of a tool to have been claimed."""
        compare = self._tool_comparer(call)
        with self._lock:
            alike = (
                call for call in reversed(self.recorded_calls) if call.is_claimed and _group(call) == name
            )
            return next((call for call in alike if compare(call).matches()), None)

    def skip_nested(self, tool: RecordedCall) -> list[RecordedCall]:
        with self._lock:
            return [self._claim(call) for call in tool.descendants() if not call.is_claimed]

    def nearest_request(self, request: HttpRequest) -> tuple[RecordedCall | None, list[ValueDifference]]:
        generates = bool(request.endpoint and request.endpoint.generates)
        alike = [call for call in self.recorded_calls if not call.is_tool and bool(call.step) == generates]
        return self._nearest(alike, self._request_comparer(request))

    def nearest_tool(self, name: str, call: Json) -> tuple[RecordedCall | None, list[ValueDifference]]:
        alike = [call for call in self.recorded_calls if _group(call) == name]
        return self._nearest(alike, self._tool_comparer(call))

    def compare(self, recorded: Any, actual: Any) -> ValueComparison:
        return ValueComparison(recorded, actual, self._rules, self._masks)

    def _candidates(self, group: str, scope: Scope) -> Iterator[RecordedCall]:
        """Two agents, or two tasks, may ask the same thing, and each should get its own answer."""
        place, unclaimed = scope.place, self._unclaimed[group]
        return chain(
            (call for call in unclaimed if call.place == place),
            (call for call in unclaimed if call.place != place and call.place[:2] == place[:2]),
            (call for call in unclaimed if call.place[:2] != place[:2]),
        )

    def _is_verbatim(self, recorded_call: RecordedCall, request: HttpRequest) -> bool:
        return (
            recorded_call.start["method"] == request.method
            and route_of(recorded_call.start["url"]) == route_of(request.url)
            and request.body is not None
            and self.bodies.is_verbatim(recorded_call.call, request.body)
        )

    def _request_comparer(self, request: HttpRequest) -> Compare:
        path, parameters = route_of(request.url)

        def compare(recorded_call: RecordedCall) -> ValueComparison:
            recorded_path, recorded_parameters = route_of(recorded_call.start["url"])
            is_same_path = path.endswith(recorded_path) or recorded_path.endswith(path)
            recorded: Json = {
                "(url)": path if is_same_path else recorded_path,
                "(query)": recorded_parameters,
            }
            actual: Json = {"(url)": path, "(query)": parameters}
            # A GET that follows a redirect is an attempt at its step, but sends none of that step's body.
            if not recorded_call.start.get("body_omitted") and recorded_call.start["method"] != "GET":
                recorded |= _as_fields(self.bodies.parsed(recorded_call.call))
                actual |= _as_fields(request.parsed)
            return self.compare(recorded, actual)

        return compare

    def _tool_comparer(self, call: Json) -> Compare:
        def compare(recorded_call: RecordedCall) -> ValueComparison:
            if recorded_call not in self._arguments:
                recorded = as_dict(self._record.value(recorded_call.call.start, "arguments"))
                self._arguments[recorded_call] = {name: comparable(value) for name, value in recorded.items()}
            owner = recorded_call.start.get("owner", call["owner"])
            return self.compare({"owner": owner, "arguments": self._arguments[recorded_call]}, call)

        return compare

    def _claim_first(self, candidates: Iterable[RecordedCall], compare: Compare) -> RecordedCall | None:
        for recorded_call in candidates:
            comparison = compare(recorded_call)
            if comparison.matches():
                self._masks.keep(comparison.secrets)
                if comparison.secrets and not self._masks.can_verify:
                    self._findings.unverified_masks.add(sorted(comparison.secrets))
                for rule, path, *values in comparison.excused:
                    recorded, actual = excerpts(*values, known_secrets=self._masks.known_secrets)
                    step = recorded_call.near_step
                    self._findings.ignored.add(
                        {"rule": rule, "path": path, "recorded": recorded, "actual": actual, "step": step}
                    )
                has_lost_value = b'{"$":"lost"' in jsonio.dumps(self._arguments.get(recorded_call))
                if has_lost_value or recorded_call.start.get("body_omitted"):
                    self._findings.uncompared.add(recorded_call.label)
                return self._claim(recorded_call)
        return None

    def _claim(self, recorded_call: RecordedCall) -> RecordedCall:
        recorded_call.is_claimed = True
        del self._unclaimed[_group(recorded_call)][recorded_call]
        self._arguments.pop(recorded_call, None)
        return recorded_call

    def _nearest(
        self, alike: list[RecordedCall], compare: Compare
    ) -> tuple[RecordedCall | None, list[ValueDifference]]:
        """One that has had its answer is the nearest only if it is this very call, or no other is left."""
        with self._lock:
            waiting = [call for call in alike if not call.is_claimed][:_NEAREST_AMONG]
            answered = [call for call in reversed(alike) if call.is_claimed][:_NEAREST_AMONG]
            found = {call: list(compare(call).differences())[::-1] for call in waiting + answered}
        options = [call for call in answered if not found[call]] or waiting or answered
        nearest = min(options, key=lambda call: distance(found[call]), default=None)
        return nearest, found[nearest] if nearest else []


def _group(recorded_call: RecordedCall) -> str:
    if recorded_call.is_effect:
        return effects_group(recorded_call.start["effect"])
    return recorded_call.start["name"] if recorded_call.is_tool else _REQUESTS


def effects_group(kind: str) -> str:
    """Apart from any tool of that name."""
    return f"\0{kind}"


def _is_same_plain_call(recorded_call: RecordedCall, call: Json) -> bool:
    """The usual case, in which no payload or tagged value stands between the two sets of arguments."""
    recorded = jsonio.dumps(recorded_call.start.get("arguments"))
    return (
        recorded == jsonio.dumps(call["arguments"])
        and recorded_call.start.get("owner") == call["owner"]
        and not _INDIRECT.search(recorded)
    )


def _as_fields(body: Any) -> Json:
    return body if isinstance(body, dict) else {"(body)": body}
