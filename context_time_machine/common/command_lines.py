"""Commands that are printed for the user to paste. Each is one line, whatever its words hold."""

import re
import shlex
from collections.abc import Iterable

# What a terminal would act on, or show as something else.
_INVISIBLE = "\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_ESCAPES = {"\n": r"\n", "\t": r"\t", "\r": r"\r", "\\": r"\\", "'": r"\'"}
_QUOTED = re.compile(r"""\$'((?:[^'\\]|\\.)*)'|'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)


def quote(word: str) -> str:
    """A word with a newline or the like is written as `$'...'`, which bash, zsh and `split` read."""
    if not re.search(f"[{_INVISIBLE}]", word):
        return shlex.quote(word)
    return "$'" + re.sub(rf"[{_INVISIBLE}\\'!]", _escaped, word) + "'"


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def split(line: str) -> list[str]:
    """Raises ValueError for a quote that is not closed."""
    return shlex.split(_QUOTED.sub(lambda found: _plainly_quoted(found[1]) if found[1] else found[0], line))


def _escaped(character: re.Match[str]) -> str:
    # Python reads a byte of a file's name that is not UTF-8 as one of these.
    errors = "surrogateescape" if "\udc80" <= character[0] <= "\udcff" else "surrogatepass"
    return _ESCAPES.get(character[0]) or "".join(
        rf"\x{byte:02x}" for byte in character[0].encode(errors=errors)
    )


def _plainly_quoted(escaped: str) -> str:
    raw = escaped.encode(errors="surrogateescape").decode("unicode_escape").encode("latin-1")
    return shlex.quote(raw.decode(errors="surrogateescape"))
