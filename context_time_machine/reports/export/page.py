"""The built viewer as one HTML page, which can load nothing and run no script but its own."""

import base64
import hashlib
import html
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files

TITLE = "Context Time Machine"

_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='none' "
    "stroke='%234f5bd5' stroke-width='2.5' stroke-linecap='round'%3E%3Ccircle cx='12' cy='12' r='10'/%3E"
    "%3Cpath d='M12 6v6l-4 3'/%3E%3C/svg%3E"
)


def viewer_page(report: Iterable[bytes] | None = None, title: str = TITLE) -> Iterator[bytes]:
    """With a `report`, as pieces of JSON, the page shows that. Without one it asks its server."""
    script, style = _built("viewer.js"), _built("viewer.css")
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"base-uri 'none'; form-action 'none'; connect-src '{'self' if report is None else 'none'}'"
    )
    # No recorded text can then close the element that holds it.
    data = (piece.replace(b"<", b"\\u003c") for piece in report or [b"null"])
    yield (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="referrer" content="no-referrer">\n'
        f'<title>{html.escape(title)}</title>\n<link rel="icon" href="{_ICON}">\n<style>{style}</style>\n'
        '</head>\n<body>\n<div id="app"></div>\n<noscript>This page needs JavaScript.</noscript>\n'
        '<script id="report" type="application/json">'
    ).encode() + next(data)
    yield from data
    yield f"</script>\n<script>{script}</script>\n</body>\n</html>\n".encode()


@cache
def _built(name: str) -> str:
    text = (files("context_time_machine") / "web" / "static" / name).read_text("utf-8")
    # Inside a script element these would end it, or change how it is parsed.
    return text.replace("</script", "<\\/script").replace("<!--", "\\x3c!--")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
