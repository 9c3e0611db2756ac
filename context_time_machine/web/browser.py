"""Open a browser at an address that holds a secret. Any user of the machine can read a command line."""

import html
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_REDIRECT = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0;url={url}">
<title>Opening the viewer</title>
<a href="{url}">Open the viewer</a>
"""


@contextmanager
def browser_at(url: str) -> Iterator[None]:
    """The browser is given a private file that leads there, and that lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="timemachine-") as folder:
        page = Path(folder, "open.html")
        page.touch(0o600)
        page.write_text(_REDIRECT.format(url=html.escape(url)), "utf-8")
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        yield


def has_a_screen() -> bool:
    """Otherwise Python would start a text browser in the server's own terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
