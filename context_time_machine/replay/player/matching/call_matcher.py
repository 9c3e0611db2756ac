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
from context_time_machine.replay.player.recorded_calls import (
    C,
    RecordedCall,
    RecordedCalls,
    RecordedRequest,
    RecordedTool,
    requests_among,
    tools_among,
)

# Concurrent calls arrive a little out of order. Comparing bytes is cheap enough to look this far ahead.
_LOOK_AHEAD = 8
_NEAREST_AMONG = 32
_INDIRECT = re.compile(b"|".join(map(re.escape, (MARKER, jsonio.dumps(TAG)))))

Compare = Callable[[C], ValueComparison]


class CallMatcher:
    def __init__(self, record: Record, rules: IgnoreRules, masks: MaskMatcher, findings: Findings) -> None:
        self.call_index = RecordedCalls(record)
        self.recorded_calls = self.call_index.all()
        self.tools = tools_among(self.recorded_calls)
        self.bodies = RequestBodies(record)
        # The ids of the stored conversations that the agent has used this time.
        self.conversations: set[str] = set()
        self._record = record
        self._rules = rules
        self._masks = masks
        self._findings = findings
        self._lock = threading.RLock()
        self._arguments: dict[RecordedCall, Json] = {}
        # The unclaimed ones, in recorded order. A plain dict would walk past its claimed ones on every call.
        self._requests = OrderedDict.fromkeys(requests_among(self.recorded_calls))
        self._tools: defaultdict[str, OrderedDict[RecordedTool, None]] = defaultdict(OrderedDict)
        for tool in self.tools:
            self._tools[_group(tool)][tool] = None

    def claim_request(self, request: HttpRequest, scope: Scope) -> RecordedRequest | None:
        with self._lock:
            for recorded_call in islice(self._requests, _LOOK_AHEAD):
                if recorded_call.place == scope.place and self._is_verbatim(recorded_call, request):
                    return self._claim(recorded_call)
            method = request.method
            candidates = (call for call in _candidates(self._requests, scope) if call.start.method == method)
            return self._claim_first(candidates, self._request_comparer(request))

    def claim_tool(self, name: str, call: Json, scope: Scope) -> RecordedTool | None:
        with self._lock:
            first = next(iter(self._tools[name]), None)
            if first and first.place == scope.place and _is_same_plain_call(first, call):
                return self._claim(first)
            return self._claim_first(_candidates(self._tools[name], scope), self._tool_comparer(call))

    def claim_among(
        self, among: Container[RecordedCall], name: str, call: Json, scope: Scope
    ) -> RecordedTool | None:
        with self._lock:
            candidates = (tool for tool in _candidates(self._tools[name], scope) if tool in among)
            return self._claim_first(candidates, self._tool_comparer(call))

    def claim_despite_differences(self, recorded_call: RecordedCall) -> bool:
        with self._lock:
            return not recorded_call.is_claimed and bool(self._claim(recorded_call))

    def differences(self, recorded_call: RecordedTool, call: Json) -> list[ValueDifference]:
        with self._lock:
            return list(self._tool_comparer(call)(recorded_call).differences())[::-1]

    def claim_renamed(self, name: str, scope: Scope, among: Container[RecordedCall]) -> RecordedTool | None:
        """The next call to a store whose conversation has another id on every run."""
        with self._lock:
            alike = (call for call in _candidates(self._tools[name], scope) if call in among)
            recorded_call = next(
                (call for call in alike if self._conversation_of(call) not in self.conversations),
                None,
            )
            return recorded_call and self._claim(recorded_call)

    def _conversation_of(self, recorded_call: RecordedCall) -> Any:
        return as_dict(self._record.value(recorded_call.call.start, "arguments")).get("session")

    def answered_before(self, name: str, call: Json) -> RecordedTool | None:
        """The latest such call of a tool to have been claimed."""
        compare = self._tool_comparer(call)
        with self._lock:
            alike = (tool for tool in reversed(self.tools) if tool.is_claimed and _group(tool) == name)
            return next((tool for tool in alike if compare(tool).matches()), None)

    def skip_nested(self, tool: RecordedCall) -> list[RecordedCall]:
        with self._lock:
            return [self._claim(call) for call in tool.descendants() if not call.is_claimed]

    def nearest_request(self, request: HttpRequest) -> tuple[RecordedRequest | None, list[ValueDifference]]:
        generates = bool(request.endpoint and request.endpoint.generates)
        alike = [call for call in requests_among(self.recorded_calls) if bool(call.step) == generates]
        return self._nearest(alike, self._request_comparer(request))

    def nearest_tool(self, name: str, call: Json) -> tuple[RecordedCall | None, list[ValueDifference]]:
        alike = [tool for tool in self.tools if _group(tool) == name]
        return self._nearest(alike, self._tool_comparer(call))

    def compare(self, recorded: Any, actual: Any) -> ValueComparison:
        return ValueComparison(recorded, actual, self._rules, self._masks)

    def _is_verbatim(self, recorded_call: RecordedRequest, request: HttpRequest) -> bool:
        return (
            recorded_call.start.method == request.method
            and route_of(recorded_call.start.url) == route_of(request.url)
            and request.body is not None
            and self.bodies.is_verbatim(recorded_call.call, request.body)
        )

    def _request_comparer(self, request: HttpRequest) -> Compare[RecordedRequest]:
        path, parameters = route_of(request.url)

        def compare(recorded_call: RecordedRequest) -> ValueComparison:
            recorded_path, recorded_parameters = route_of(recorded_call.start.url)
            is_same_path = path.endswith(recorded_path) or recorded_path.endswith(path)
            recorded: Json = {
                "(url)": path if is_same_path else recorded_path,
                "(query)": recorded_parameters,
            }
            actual: Json = {"(url)": path, "(query)": parameters}
            # A GET that follows a redirect is an attempt at its step, but sends none of that step's body.
            if not recorded_call.start.body_omitted and recorded_call.start.method != "GET":
                recorded |= _as_fields(self.bodies.parsed(recorded_call.call))
                actual |= _as_fields(request.parsed)
            return self.compare(recorded, actual)

        return compare

    def _tool_comparer(self, call: Json) -> Compare[RecordedTool]:
        def compare(recorded_call: RecordedTool) -> ValueComparison:
            if recorded_call not in self._arguments:
                recorded = as_dict(self._record.value(recorded_call.call.start, "arguments"))
                self._arguments[recorded_call] = {name: comparable(value) for name, value in recorded.items()}
            owner = recorded_call.start.owner or call["owner"]
            return self.compare({"owner": owner, "arguments": self._arguments[recorded_call]}, call)

        return compare

    def _claim_first(self, candidates: Iterable[C], compare: Compare[C]) -> C | None:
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
                if self._is_partly_lost(recorded_call):
                    self._findings.uncompared.add(recorded_call.label)
                return self._claim(recorded_call)
        return None

    def _is_partly_lost(self, recorded_call: RecordedCall) -> bool:
        if isinstance(recorded_call, RecordedRequest):
            return recorded_call.start.body_omitted
        return b'{"$":"lost"' in jsonio.dumps(self._arguments.get(recorded_call))

    def _claim(self, recorded_call: C) -> C:
        recorded_call.is_claimed = True
        if isinstance(recorded_call, RecordedRequest):
            del self._requests[recorded_call]
        elif isinstance(recorded_call, RecordedTool):
            del self._tools[_group(recorded_call)][recorded_call]
        self._arguments.pop(recorded_call, None)
        return recorded_call

    def _nearest(self, alike: list[C], compare: Compare[C]) -> tuple[C | None, list[ValueDifference]]:
        """One that has had its answer is the nearest only if it is this very call, or no other is left."""
        with self._lock:
            waiting = [call for call in alike if not call.is_claimed][:_NEAREST_AMONG]
            answered = [call for call in reversed(alike) if call.is_claimed][:_NEAREST_AMONG]
            found = {call: list(compare(call).differences())[::-1] for call in waiting + answered}
        options = [call for call in answered if not found[call]] or waiting or answered
        nearest = min(options, key=lambda call: distance(found[call]), default=None)
        return nearest, found[nearest] if nearest else []


def _candidates(unclaimed: Iterable[C], scope: Scope) -> Iterator[C]:
    """Two agents, or two tasks, may ask the same thing, and each should get its own answer."""
    place = scope.place
    return chain(
        (call for call in unclaimed if call.place == place),
        (call for call in unclaimed if call.place != place and call.place[:2] == place[:2]),
        (call for call in unclaimed if call.place[:2] != place[:2]),
    )


def _group(tool: RecordedTool) -> str:
    return tool.start.name if tool.start.effect is None else effects_group(tool.start.effect)


def effects_group(kind: str) -> str:
    """Apart from any tool of that name."""
    return f"\0{kind}"


def _is_same_plain_call(recorded_call: RecordedTool, call: Json) -> bool:
    """The usual case, in which no payload or tagged value stands between the two sets of arguments."""
    recorded = jsonio.dumps(recorded_call.start.arguments)
    return (
        recorded == jsonio.dumps(call["arguments"])
        and recorded_call.start.owner == call["owner"]
        and not _INDIRECT.search(recorded)
    )


def _as_fields(body: Any) -> Json:
    return body if isinstance(body, dict) else {"(body)": body}
