"""`tm.serve`: listen, say where, and open a browser."""

import errno
import ipaddress
import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote

import uvicorn

from context_time_machine.errors import BadInput
from context_time_machine.records.layout import Directory, store_root
from context_time_machine.web.app import create_app
from context_time_machine.web.guard import Access


def serve(
    *,
    host: str = "localhost",
    port: int = 8000,
    browser: bool = True,
    token: str | bool = False,
    allow_hosts: Iterable[str] = (),
    max_upload: int = 100,
    dir: Directory = None,
) -> None:
    """Serve until Ctrl-C. The arguments are the flags of `timemachine serve`."""
    if isinstance(token, str) and not (token.isascii() and token.isprintable() and token.split() == [token]):
        raise BadInput("a token must be ASCII with no spaces; leave its value out to have one made up")
    names = {name.lower() for name in ([allow_hosts] if isinstance(allow_hosts, str) else allow_hosts)}
    with ExitStack() as opened:
        sockets = _listening(host, port, opened)
        addresses = [ipaddress.ip_address(each.getsockname()[0]) for each in sockets]
        is_loopback = all(each.is_loopback for each in addresses)
        access = Access(
            token=token if isinstance(token, str) else secrets.token_urlsafe(24),
            # Another name means that a proxy brings in requests from elsewhere.
            is_private=bool(token or names) or not is_loopback,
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
        print(_greeting(url, access, str(store_root(dir))), flush=True)
        if browser and _has_a_screen():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        # No access log, since an address may hold the token or a run's text.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        logging.getLogger("uvicorn.error").addFilter(_is_worth_saying)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run(sockets)


def _is_worth_saying(record: logging.LogRecord) -> bool:
    """A browser that connects as the server stops holds it up, though no request is then cut off."""
    return not record.getMessage().startswith("Cancel 0 running task")


def _listening(host: str, port: int, opened: ExitStack) -> list[socket.socket]:
    """On each of the host's addresses, so that `localhost` cannot lead a browser to another program."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for family, address in dict.fromkeys((each[0], each[4][0]) for each in found):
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
    lines = [f"Serving {root} at {url}"]
    lines.append(f"{'Every request needs' if access.is_private else 'Forks need'} that token. Ctrl-C stops.")
    if not access.is_loopback:
        lines.append("Other machines can reach this server, and nothing that it sends is encrypted.")
    return "\n".join(lines)


def _has_a_screen() -> bool:
    """Otherwise Python would start a text browser in the server's own terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
