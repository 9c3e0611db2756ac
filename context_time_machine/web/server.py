"""`tm.serve`: listen, say where, and open a browser."""

import asyncio
import errno
import html
import ipaddress
import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn

from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.web.app import create_app
from context_time_machine.web.guard import Access

_TOKEN_VARIABLE = "TIMEMACHINE_TOKEN"
_REDIRECT = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0;url={url}">
<title>Opening the viewer</title>
<a href="{url}">Open the viewer</a>
"""


def serve(
    *,
    host: str = "localhost",
    port: int = 8000,
    browser: bool = True,
    token: str | bool = True,
    allow_hosts: Iterable[str] = (),
    max_upload: int = 100,
    dir: Directory = None,
) -> None:
    """Serve until Ctrl-C. The arguments are the flags of `timemachine serve`."""
    names = {name.lower() for name in ([allow_hosts] if isinstance(allow_hosts, str) else allow_hosts)}
    with ExitStack() as opened:
        secret = opened.enter_context(_chosen_token(token))
        sockets = _listening(host, port, opened)
        addresses = [ipaddress.ip_address(listener.getsockname()[0]) for listener in sockets]
        is_loopback = all(address.is_loopback for address in addresses)
        access = Access(
            token=secret,
            is_loopback=is_loopback,
            names=frozenset(
                {"localhost", host.lower(), *names, *[socket.gethostname().lower()] * (not is_loopback)}
            ),
            max_upload_mb=max_upload,
        )
        app = create_app(store_root(dir), access)
        opened.enter_context(closing(app.state.jobs))
        name = "localhost" if addresses[0].is_unspecified else f"[{host}]" if ":" in host else host
        url = f"http://{name}:{sockets[0].getsockname()[1]}/?token={quote(access.token, safe='')}"
        announcement = _announced(url, _greeting(url, access, str(store_root(dir))), browser)
        # No access log, since an address may hold the token or a run's text.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        logging.getLogger("uvicorn.error").addFilter(_is_worth_saying)
        with suppress(KeyboardInterrupt):
            _Server(config, announcement).run_until_stopped(sockets)


class _Server(uvicorn.Server):
    """It announces itself only while it handles signals, so that stopping it always cleans up."""

    def __init__(self, config: uvicorn.Config, announcement: AbstractContextManager[None]) -> None:
        super().__init__(config)
        self._announcement = announcement

    def run_until_stopped(self, sockets: list[socket.socket]) -> None:
        """`run` would then wait for every request's thread, and nothing can interrupt those."""
        with closing(asyncio.new_event_loop()) as loop:
            try:
                loop.run_until_complete(self.serve(sockets))
            finally:
                # Or each request that is left behind would be reported.
                loop.set_exception_handler(lambda *_: None)

    async def main_loop(self) -> None:
        with self._announcement:
            await super().main_loop()


@contextmanager
def _chosen_token(given: str | bool) -> Iterator[str]:
    """Meanwhile its variable is out of the environment, which the browser and the forks inherit."""
    inherited = os.environ.pop(_TOKEN_VARIABLE, None)
    try:
        token = given if isinstance(given, str) else inherited or secrets.token_urlsafe(24)
        if not (token.isascii() and token.isprintable() and token.split() == [token]):
            source = "a token" if isinstance(given, str) else _TOKEN_VARIABLE
            raise BadInput(f"{source} must be ASCII with no spaces; leave it out to have one made up")
        yield token
    finally:
        if inherited is not None:
            os.environ[_TOKEN_VARIABLE] = inherited


@contextmanager
def _announced(url: str, greeting: str, browser: bool) -> Iterator[None]:
    print(greeting, flush=True)
    with browser_at(url) if browser and _has_a_screen() else nullcontext():
        yield


def _is_worth_saying(record: logging.LogRecord) -> bool:
    """Requests that are cut off as the server stops are no fault."""
    error = record.exc_info[1] if record.exc_info else None
    is_cut_off = isinstance(error, asyncio.CancelledError | GeneratorExit)
    return not (is_cut_off or record.getMessage().startswith("Cancel "))


def _listening(host: str, port: int, opened: ExitStack) -> list[socket.socket]:
    """On each of the host's addresses, so that `localhost` cannot lead a browser to another program."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for family, address in dict.fromkeys((entry[0], entry[4][0]) for entry in found):
            try:
                listener = socket.create_server((address, port), family=family)
            except OSError as error:
                if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    continue
                raise
            # Accepted connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sockets.append(opened.enter_context(listener))
            port = listener.getsockname()[1]
    except (socket.gaierror, UnicodeError):
        pass
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise BadInput(f"cannot listen on port {port}: {reason}; choose another with --port") from None
    if not sockets:
        raise BadInput(f"{host!r} is not an address of this machine; leave --host out for localhost")
    return sockets


def _greeting(url: str, access: Access, root: str) -> str:
    lines = [f"Serving {root} at {url}", "Every request needs that token. Ctrl-C stops."]
    if not access.is_loopback:
        lines.append("Other machines can reach this server, and nothing that it sends is encrypted.")
    return "\n".join(lines)


@contextmanager
def browser_at(url: str) -> Iterator[None]:
    """The browser is given a private file that leads there, since any user can read a command line."""
    with tempfile.TemporaryDirectory(prefix="timemachine-") as folder:
        page = Path(folder, "open.html")
        page.touch(0o600)
        page.write_text(_REDIRECT.format(url=html.escape(url)), "utf-8")
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        yield


def _has_a_screen() -> bool:
    """Otherwise Python would start a text browser in the server's own terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
