"""A loopback server that speaks all three APIs, and misbehaves on request."""

import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import replies

DISCONNECT = object()
PATIENCE = 20


@dataclass
class Response:
    """`chunks` are bytes, an Event to wait for, or DISCONNECT. `hold` delays the headers too."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    hold: threading.Event | None = None


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)


def whole(body, **options):
    return Response([json.dumps(body).encode()], **options)


def streamed(chunks, **options):
    return Response(chunks, content_type="text/event-stream", **options)


def failure(status, message="no", **headers):
    error = {"type": "error", "error": {"type": "api_error", "message": message}}
    return whole(error, status=status, headers={"retry-after-ms": "1", **headers})


class Provider(ThreadingHTTPServer):
    """Answers with what was queued, in order, and otherwise by `model`, which by default greets."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.model = _reply
        self._queued = deque()
        self._gates = []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def queue(self, *responses):
        self._queued.extend(responses)

    def say(self, text="", calls=()):
        """Queue a reply, in whichever API and mode it is asked for."""
        self.queue(lambda request: _reply(request, text, calls))

    def gate(self):
        """An Event that is set, at the latest, when the server stops."""
        self._gates.append(threading.Event())
        return self._gates[-1]

    def stop(self):
        for gate in self._gates:
            gate.set()
        self.shutdown()
        self.server_close()

    def respond_to(self, request):
        self.requests.append(request)
        if not self._queued:
            return self.model(request)
        response = self._queued.popleft()
        return response(request) if callable(response) else response

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


def _reply(request, *said):
    api = replies.api_of(request.path)
    body = replies.body(api, *said)
    return (
        streamed(replies.sse(api, body))
        if b'"stream":true' in request.raw.replace(b" ", b"")
        else whole(body)
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond_to(Request(self.path, headers, raw))
        if response.hold:
            response.hold.wait(PATIENCE)
        self.send_response(response.status)
        framing = {
            "content-type": response.content_type,
            "transfer-encoding": "chunked",
            "x-request-id": "req-1",
        }
        for name, value in (framing | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for chunk in response.chunks:
            if chunk is DISCONNECT:
                self.close_connection = True
                with suppress(OSError):
                    self.connection.shutdown(socket.SHUT_RDWR)
                return
            if isinstance(chunk, threading.Event):
                chunk.wait(PATIENCE)
            elif chunk:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_DELETE = do_POST

    def log_message(self, *args):
        pass
