"""One HTTP exchange with a provider, from its request to the last byte that the agent read."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import assembler_for, framing_of
from context_time_machine.providers.framing.sse import looks_like_events
from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.streams.skimming import SkimmedStream
from context_time_machine.recorder.core.faults import guarded, report_fault
from context_time_machine.recorder.core.recording import Recording, outcome_of
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.core.steps import Attempt
from context_time_machine.recorder.http.messages import Decode, HttpRequest, HttpResponse
from context_time_machine.recorder.notices import notify
from context_time_machine.recorder.tools.plain import runs
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.values.encoder import describe_error

_CHECKPOINT_SECONDS = 1.0
# Beyond this a body is a download, not a reply, and holding it would cost the agent its memory.
MAX_BODY_BYTES = 64 << 20


class Forked(NamedTuple):
    """What a fork adds to the recording of a live request."""

    step: int | None = None
    # The body that the agent made, if another was sent, and the edits that led from one to the other.
    original: bytes | None = None
    edits: Json | None = None
    on_reply: Callable[[Json], None] | None = None


UNFORKED = Forked()


class Exchange:
    """It ends only inside `Recording.write`, so any thread or finaliser may end it."""

    def __init__(
        self,
        recording: Recording,
        scope: Scope,
        request: HttpRequest,
        attempt: Attempt | None,
        forked: Forked,
    ) -> None:
        """It notes the request, for `sent` to write. `attempt` is given if that follows a redirect."""
        endpoint, body, caller, steps = request.endpoint, request.body, request.caller.id, recording.steps
        assert endpoint is not None
        if recording.open_calls:
            # The agent has moved on, perhaps from a stream that it will never close.
            recording.checkpoint_open_calls(caller)
        self._polls = steps.background.get(endpoint.fetches) if endpoint.fetches and not attempt else None
        attempt = attempt or steps.begin(endpoint, caller, body or b"", request.is_retry, forked.step)
        if attempt.step is None:
            recording.made_other_calls = True
            body = None if body and len(body) > MAX_BODY_BYTES else body
        elif scope.tool is not None:
            scope.tool.holding.note_step()
        self.recording = recording
        self._scope = scope
        self._forked = forked
        self._attempt = attempt
        self._api = attempt.endpoint.api
        self._family = FAMILIES.get(self._api or "")
        self._call = recording.next_call()
        self._caller = caller
        self._lane = recording.lane(caller)
        self._request_body, self._is_upload = body or b"", body is None
        target = recording.credentials.request(request.url, request.headers)
        # The arguments of `_write_request`, until it has run.
        self._unwritten: tuple[float, str, Json] | None = (time.time(), request.method, target)
        self._response: Json = {}
        self._headers: dict[str, str] = {}
        self._decode: Decode = bytes
        self._chunks: list[bytes] = []
        self._size = 0
        self._log: SkimmedStream | None = None
        self._stream_bytes = 0
        self._ended = self._needs_no_notice = self._was_answered = False
        self._started = time.perf_counter()
        self._save_by = self._started + _CHECKPOINT_SECONDS
        recording.open_calls[self._call] = self

    def sent(self) -> None:
        """Write the request, unless that has been done."""
        request, self._unwritten = self._unwritten, None
        if request is not None:
            self.recording.write(self._if_open, self._write_request, *request)
            if not self.recording.is_open:
                self.recording.open_calls.pop(self._call, None)

    def responded(self, request: HttpRequest, response: HttpResponse) -> None:
        if self._unwritten is not None:
            self.sent()
        status, decode = response.status, response.decoder(request)
        self._response["status"] = status
        self._headers = self.recording.credentials.response_headers(response.headers)
        self._decode = decode
        framing = framing_of(self._headers.get("content-type", ""), self._api)
        if framing and status < 300:
            if (as_events := framing.decoder()) is not bytes:
                self._decode = lambda chunk: as_events(decode(chunk))
            self._log = self._new_log()
        if status >= 300:
            self._expect_retry()
            if url := response.redirects_to(request):
                self.recording.steps.was_redirected(self._attempt, self._caller, url)
                self._headers["location"] = self.recording.credentials.url(self._headers["location"])

    def received(self, chunk: bytes) -> None:
        """Called before the agent sees the chunk, so a reply that it has seen whole is on the disk."""
        log = self._log
        if self._decode is bytes and time.perf_counter() < self._save_by:
            if log and log.holds(chunk):
                return
            # The start of a JSON body is only kept, which needs no lock.
            is_start = not (log or self._size or self.recording.closed) and chunk[:1] == b"{"
            if is_start and len(chunk) <= MAX_BODY_BYTES:
                self._size, self._chunks = len(chunk), [chunk]
                return
        if self.recording.closed and not self._needs_no_notice:
            self._needs_no_notice = True
            notify(
                f"a reply is being read after {self.recording.path.name} ended, so its rest is not recorded"
            )
        self._write(self._receive, chunk)

    def finished(self) -> None:
        self._write(self._end, "complete")

    def failed(self, error: BaseException) -> None:
        self._expect_retry()
        self._write(self._end, outcome_of(error), error)

    def close(self) -> None:
        if self._call in self.recording.open_calls:
            self._write(self._end, "partial")

    def give_up(self, fault: Exception) -> None:
        """After a fault of ours. Better an unfinished call than one that looks whole and lacks a piece."""
        self.recording.open_calls.pop(self._call, None)
        self._log, self._needs_no_notice = None, True
        report_fault(fault, self.recording)

    def checkpoint(self, caller: int) -> None:
        # Another caller's stream is still being read, and checkpoints itself.
        if self._log is not None and self._caller == caller:
            self._write(self._save_stream)

    def _write(self, action: Callable[..., None], *arguments: Any) -> None:
        if self._unwritten is not None:
            self.sent()
        if self._call in self.recording.open_calls:
            self.recording.write(self._if_open, action, *arguments)

    def _if_open(self, writer: RecordWriter, action: Callable[..., None], *arguments: Any) -> None:
        # Not open: it has ended, its request could not be written, or this is a forked child.
        open_calls = self.recording.open_calls
        try:
            if self._call in open_calls:
                action(writer, *arguments)
        except Exception:
            # Better a missing or unfinished call than one that looks whole and lacks a piece.
            open_calls.pop(self._call, None)
            raise

    def _write_request(self, writer: RecordWriter, began: float, method: str, target: Json) -> None:
        events_before, attempt, body = writer.event_count, self._attempt, self._request_body
        try:
            event = {"type": "request", "time": began, "call": self._call, "method": method}
            event |= self._scope.labels()
            if self._lane:
                event["lane"] = self._lane
            if attempt.step is not None:
                event["step"] = attempt.step
            if self._api:
                event["api"] = self._api
            if self._polls:
                event["polls"] = self._polls
            if attempt.number > 1:
                event["attempt"] = attempt.number
            if self._forked.original is not None:
                event.update(writer.add_original(self._forked.original, self._forked.edits))
            if attempt.step is not None:
                writer.append_step(event, writer.pack_target(target), body)
                return
            if self._is_upload:
                event["body_omitted"] = True
            elif body:
                event["snapshot"] = writer.add_snapshot(body)
            writer.append(event, writer.pack_target(target))
        except BaseException:
            # After Ctrl-C the call is still open, and its request is written along with its end.
            if writer.event_count == events_before:
                self._unwritten = (began, method, target)
            raise

    def _expect_retry(self) -> None:
        self.recording.steps.may_be_retried(self._attempt, self._caller, self._request_body)

    def _new_log(self) -> SkimmedStream:
        new_assembler = assembler_for(self._api)
        return SkimmedStream(new_assembler, self.recording.redactor, in_full=bool(self._forked.on_reply))

    def _receive(self, writer: RecordWriter, raw: bytes) -> None:
        try:
            chunk = self._decode(raw)
        except Exception as error:
            # The agent's own client is about to fail on the same bytes.
            self._expect_retry()
            self._end(writer, "error", error)
            return
        if self._log is None and not self._size and self._family and looks_like_events(chunk):
            self._log = self._new_log()
        self._size += len(chunk)
        log = self._log
        if log is None:
            self._chunks.append(chunk)
            if self._size > MAX_BODY_BYTES:
                self._chunks.clear()
            return
        log.feed(chunk)
        has_just_answered = log.assembler.answered and not self._was_answered
        self._was_answered = log.assembler.answered
        if has_just_answered:
            self._look_for_calls(None, log.events)
        if log.assembler.done and not self._ended:
            self._write_response(writer, "complete")
        elif has_just_answered or self._ended or time.perf_counter() >= self._save_by:
            self._save_stream(writer)

    def _save_stream(self, writer: RecordWriter, *, everything: bool = False) -> None:
        assert self._log is not None
        self._save_by = time.perf_counter() + _CHECKPOINT_SECONDS
        if piece := self._log.take(everything=everything or self._log.assembler.answered):
            writer.append_stream(self._call, piece)
            self._stream_bytes += len(piece)

    def _end(self, writer: RecordWriter, outcome: str, error: BaseException | None = None) -> None:
        del self.recording.open_calls[self._call]
        self._request_body = b""
        if self._log is not None:
            self._log.end()
            if outcome == "partial":
                self._response["closed_early"] = True
            if error is None:
                # Clients close a stream at its last event, and servers can hang up before it.
                outcome = "complete" if self._log.assembler.answered or not self._family else "partial"
        if not self._ended:
            self._write_response(writer, outcome, error)
        elif self._log is not None:
            self._save_stream(writer, everything=True)
        self._log, self._chunks = None, []

    def _look_for_calls(self, reply: Json | None, pieces: list[bytes]) -> None:
        """Before the agent can act on them. `reply` is None for a stream. Most replies need only a glance."""
        raw = b"".join(pieces)
        if not self.recording.steps.declared_tools.issuperset(runs.names_in(raw)):
            guarded(self.recording, self._note_calls, reply, raw)

    def _note_calls(self, reply: Json | None, raw: bytes) -> None:
        scope, api = self._scope, self._api
        owner = scope.player or self.recording
        if reply is None and self._log:
            reply = self._log.assembler.final_reply()
        if api and reply is not None:
            runs.note_reply(owner, scope, self._call, api, reply)
        elif api:
            runs.note_stream(owner, scope, self._call, api, raw)

    def _write_response(self, writer: RecordWriter, outcome: str, error: BaseException | None = None) -> None:
        self._ended, self._needs_no_notice = True, outcome == "complete"
        duration = round(time.perf_counter() - self._started, 6)
        event = {"type": "response", "time": time.time(), "call": self._call, "outcome": outcome}
        event |= {"duration": duration, **self._response}
        reply = as_dict(self._store_body(writer, event))
        content: Json = {"headers": self._headers} if self._headers else {}
        if error is not None:
            content["error"] = describe_error(error, with_traceback=False)
        if self._family is not None:
            self._read_reply(reply, event, content)
            if self._log is None:
                self._look_for_calls(reply, self._chunks)
            elif not self._was_answered:
                self._look_for_calls(None, self._log.events)
        if self._forked.on_reply is not None and outcome != "error" and event.get("status") == 200:
            self._forked.on_reply(reply)
        writer.append(event, writer.pack(content))

    def _store_body(self, writer: RecordWriter, event: Json) -> Any:
        if self._log is not None:
            self._save_stream(writer, everything=True)
            if self._log.text_began is not None:
                event["first_token"] = round(self._log.text_began - self._started, 6)
            event["stream_bytes"] = self._stream_bytes
            return self._log.assembler.result() if self._forked.on_reply else self._log.assembler.summary()
        body = b"".join(self._chunks)
        if self._size > MAX_BODY_BYTES:
            event["body_omitted"] = True
        elif body:
            try:
                reply = jsonio.loads_fast(body)
                event["body"] = writer.add_body(body, is_json=True)
                return reply
            except ValueError:
                event["body"] = writer.add_body(body, is_json=False)
        return None

    def _read_reply(self, reply: Json, event: Json, content: Json) -> None:
        assert self._family is not None
        step, background = self._attempt.step, self.recording.steps.background
        reply_id = self._family.server_state.reply_id(reply)
        pending = self._family.server_state.is_pending(reply)
        if reply_id and step is not None:
            content["reply_id"] = reply_id
            if pending:
                background.put(reply_id, step)
        # A background reply counts once, however often it is fetched.
        if step is not None or (reply_id and not pending and background.pop(reply_id, None)):
            usage = self._family.read_usage(reply)
            if usage is not None:
                event["usage"] = usage._asdict()
