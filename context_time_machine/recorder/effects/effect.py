"""One subprocess or request: whether it is recorded or served, and its two events."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.callers import caller
from context_time_machine.recorder.core.origin import Owner, callers, is_agents_doing, is_in
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.core.recording import Recording, outcome_of
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.core.tool_calls import StoreWatch
from context_time_machine.recorder.effects import path_names
from context_time_machine.recorder.http.sending import is_sending_to_provider
from context_time_machine.recorder.system_calls.listing import (
    if_describable,
    is_covered,
    mask_text,
    mask_words,
)
from context_time_machine.recorder.tools.scratch import Scratch
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import read_metadata
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.values.encoder import describe_error, encode_arguments, encode_value

LARGEST_RESULT = 4 << 20
# Stands for input that reading would use up.
STREAM = "(a stream)"
_LARGEST_INPUT = 1 << 20
_DEEPEST_CAUSE = 3
# These make requests and start processes for themselves: telemetry, sign-ins, downloads and tool servers.
_FOR_THEMSELVES = (
    *("opentelemetry", "sentry_sdk", "posthog", "langsmith", "langfuse", "logfire", "ddtrace", "wandb"),
    *("mlflow", "agentops", "braintrust", "analytics", "segment", "agents.tracing", "litellm", "tiktoken"),
    *("google.auth", "google.oauth2", "azure.identity", "msal", "keyring", "botocore.credentials"),
    *("botocore.tokens", "huggingface_hub", "weave", "mcp", "openai", "anthropic"),
)
_ASKS_FOR_A_SECRET = re.compile(
    r"token|secret|passw|credential|key|auth|vault|decrypt|\b(pass|gopass|op|bw|sops|gpg)\b", re.IGNORECASE
)


def described_input(content: Any) -> Any:
    """What a process or a server is sent, in the form in which it is stored and compared."""
    if not isinstance(content, str | bytes | bytearray | memoryview) or not content:
        return STREAM if content else None
    data = content.encode(errors="replace") if isinstance(content, str) else bytes(content)
    with suppress(UnicodeDecodeError):
        if len(data) <= _LARGEST_INPUT:
            text = data.decode()
            with suppress(ValueError, RecursionError):
                if text.startswith(("{", "[")):
                    return path_names.in_texts(path_names.steady, jsonio.loads(data))
            return path_names.steady(text)
    return f"({len(data):,} bytes with the SHA-256 {hashlib.sha256(data).hexdigest()[:12]}…)"


def begin(
    describe: Callable[[], EffectRequest | None], *, may_serve: bool = True, may_be_covered: bool = False
) -> "Effect | Served | None":
    """For a hook to call. `describe` gives None for a call whose result cannot be served."""
    if is_sending_to_provider() if may_be_covered else is_covered():
        return None
    if active.remembered_players and (playing := playback_scope()):
        player, scope = playing
        if (ask := if_describable(describe)) is None:
            return None
        if may_serve and (served := player.serve_effect(ask, scope)):
            return served
        recording = player.live_recording() if scope.player is player else None
    else:
        scope, ask = recording_scope(), None
        recording = scope.recording
        # Until then it sets the agent up. A tool may be entered for a first step of its own.
        if recording and not recording.steps.count and scope.tool is None:
            return None
    if recording is None or not _keeps_results(recording) or (scope.tool and scope.tool.holding.is_for_real):
        return None
    if not _is_for_the_agent() or (ask := ask or if_describable(describe)) is None:
        return None
    return None if ask.is_model_call and scope.tool is None else Effect(ask, recording, scope)


def _keeps_results(recording: Recording) -> bool:
    is_a_test = recording.options.cwd == "" and os.environ.get("TIMEMACHINE_SYSTEM_CALLS") != "0"
    return recording.options.system_calls or is_a_test


def _is_for_the_agent() -> bool:
    libraries = (
        module for owner, module, _ in callers(sys._getframe(), in_a_hook=True) if owner is Owner.LIBRARY
    )
    is_for_itself = any(is_in(module, *_FOR_THEMSELVES) for module in libraries)
    return not is_for_itself and is_agents_doing(sys._getframe(), in_a_hook=True)


class Effect:
    """It is among the recording's open calls until it ends. One that ends with no result is never served."""

    def __init__(self, ask: EffectRequest, recording: Recording, scope: Scope) -> None:
        self.recording = recording
        # Says what to do when the agent has moved on to another call, or the recording ends.
        self.on_leaving: Callable[[bool], None] = lambda is_last: self.give_up()
        self._ask = ask
        self._holding = scope.tool.holding if scope.tool else None
        self._scratch = Scratch(recording if ask.kind == "subprocess" else None)
        self._caller = caller()
        self._call = recording.next_call()
        recording.credentials.notice_new_variables()
        if ask.headers:
            recording.credentials.request(ask.arguments["url"], ask.headers)
        self._began, self._store = time.time(), None
        if ask.kind == "subprocess":
            self._store = StoreWatch(layout.records_folder(recording.options.root))
            if self._holding:
                self._holding.store = self._holding.store or self._store
        event = {"type": "tool_start", "time": self._began, "call": self._call, "name": ask.kind}
        event |= scope.labels() | {"protocol": True, "effect": ask.kind}
        if lane := recording.lane(self._caller):
            event["lane"] = lane
        arguments = {name: _masked(value, recording.redactor) for name, value in ask.arguments.items()}
        self._write(event, {"arguments": encode_arguments(arguments, recording.redactor)})
        recording.open_calls[self._call] = self
        self._started = time.perf_counter()

    @property
    def is_open(self) -> bool:
        return self._call in self.recording.open_calls

    def checkpoint(self, caller: int) -> None:
        if self._caller == caller:
            self.on_leaving(False)

    def close(self) -> None:
        self.on_leaving(True)

    def give_up(self) -> None:
        self._end("partial", {})

    def failed(self, error: BaseException) -> None:
        if outcome_of(error) == "error":
            self.ended({"failure": _described_failure(error)})
        elif "Cancel" in type(error).__name__:
            self._end("cancelled", {"error": describe_error(error, with_traceback=False)})
        else:
            self.give_up()

    def ended(self, result: Json, *, is_late: bool = False) -> None:
        """`is_late`: the agent has made other calls since it had the result."""
        outputs = [result[name] for name in ("stdout", "stderr", "body") if result.get(name)]
        size, redactor = sum(map(len, outputs)), self.recording.redactor
        if size > LARGEST_RESULT or not self.is_open or self._scratch.has_changed() or self._has_a_record():
            self.give_up()
            return
        self._learn_bare_secrets(outputs)
        if "input" in result:
            result = result | {"input": _masked(result["input"], redactor)}
        if self.recording.options.cwd == "":
            result = path_names.in_texts(path_names.with_names, result) | {"has_named_places": True}
        self._end("partial" if is_late else "complete", {"result": encode_value(result, redactor)}, size)

    def _has_a_record(self) -> bool:
        """Such a child has to run, for its calls to be checked. A tool stands for missed ones."""
        if not (self._store and self._store.has_changed() and self.recording.is_open):
            return False
        from context_time_machine.records.format.reader import Record
        from context_time_machine.records.store.child_records import descendants

        for folder in descendants(self.recording.path, read_metadata(self.recording.path)):
            with suppress(DamagedRecord):
                is_new = read_metadata(folder).started.timestamp() >= self._began
                if is_new and (self._holding is None or Record(folder).calls):
                    return True
        return False

    def _learn_bare_secrets(self, outputs: list[Any]) -> None:
        """As from `gh auth token`, whose output has no name beside it."""
        arguments = self._ask.arguments
        if _ASKS_FOR_A_SECRET.search(str(arguments.get("command") or arguments.get("url"))):
            for output in outputs:
                words = os.fsdecode(output[:8192]).split()
                if len(words) == 1 and not words[0].startswith(("{", "[", "<", "/", ".")):
                    self.recording.redactor.learn(words[0].strip("\"'"))

    def _end(self, outcome: str, content: Json, size: int = 0) -> None:
        if self.recording.open_calls.pop(self._call, None):
            duration = round(time.perf_counter() - self._started, 6)
            event = {"type": "tool_end", "time": time.time(), "call": self._call}
            self._write(event | {"outcome": outcome, "duration": duration}, content, size)

    def _write(self, event: Json, content: Json, size: int = 0) -> None:
        write = partial(self.recording.write, RecordWriter.append_values, event, content)
        if self._holding:
            self._holding.add(write, size)
        else:
            write()


class NotingFailure:
    """Surrounds the library's own call. An exception there ends the effect, and goes on to the agent."""

    def __init__(self, effect: Effect | None) -> None:
        self._effect = effect

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and self._effect:
            self._effect.failed(error)


def _masked(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return mask_words(value, redactor)
    return mask_text(value, redactor) if isinstance(value, str) else value


def _described_failure(error: BaseException, depth: int = 0) -> Json:
    """What the agent and its libraries look at. The rest of such an exception is pools and connections."""
    described = describe_error(error, with_traceback=False)
    fields = {name: getattr(error, name, None) for name in ("errno", "strerror", "filename", "reason")}
    described["repr"] = repr(error)
    described["fields"] = {name: field for name, field in fields.items() if type(field) in (int, str)}
    if isinstance(fields["reason"], BaseException) and depth < _DEEPEST_CAUSE:
        described["reason"] = _described_failure(fields["reason"], depth + 1)
    return described
