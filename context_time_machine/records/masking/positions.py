"""Passwords that well-known commands and functions take by position."""

from collections.abc import Iterator

from context_time_machine.records.masking.lazy_patterns import lazy_pattern
from context_time_machine.records.masking.places import VALUE, Span, is_password

_REACH = 300

_WORD = r"""[^\s|;&]{1,100}+"""
_QUOTED = r"""(?:"(?P<double>[^"\n]{1,256}+)"|'(?P<single>[^'"\n]{1,256}+)')"""
_ARGUMENT = r"[^,()\n]{1,200}+, ?"

# By the text at which the quick test stops, which is a needle or a part of `names._CLUE`.
_SOURCES = {
    "passwd -": rf"\bhtpasswd(?= -\w*b| -\w+ -\w*b)(?: -\w++)++ (?:{_WORD} ){{1,2}}{VALUE}",
    "passwd": r"""\becho ["']?[\w.-]++:(?P<password>[^\s"']++)["']? ?\| ?(?:sudo )?chpasswd""",
    "password": rf"\b(?:change_password {_WORD}|(?:mysqladmin|nmcli) [^\n|;&]*? password) {VALUE}",
    "add_user": rf"\badd_user {_WORD} {VALUE}",
    "cargo login": rf"\bcargo login {VALUE}(?=[\r\n\"]|\Z| [-&|])",
    "ult login": rf"\bvault login {VALUE}(?=[\r\n\"]|\Z| [-&|])",
    "-S": rf"\becho {VALUE} ?\| ?sudo -S",
    "-AsPlainText": rf"SecureString (?:-String )?{_QUOTED} -AsPlainText",
    ".login(": rf"\.login\({_ARGUMENT}{_QUOTED}\)",
    ".getConnection(": rf"\.getConnection\({_ARGUMENT}{_ARGUMENT}{_QUOTED}\)",
    "uth": rf"(?:(?:Basic|Digest|basic_)[Aa]uth|\bauth ?= ?)\({_ARGUMENT}{_QUOTED}\)",
}
_PATTERNS = {clue: lazy_pattern(source) for clue, source in _SOURCES.items()}
CLUES = tuple(_PATTERNS)
NEEDLES = ("add_user", ".login(", ".getConnection(")


def positional_secrets(text: str, offset: int) -> Iterator[Span]:
    """One of the `CLUES` starts at `offset`."""
    pattern = next(pattern for clue, pattern in _PATTERNS.items() if text.startswith(clue, offset))
    for found in pattern.finditer(text, max(0, offset - _REACH), offset + 2 * _REACH):
        if found.start() <= offset < found.end() and is_password(found[found.lastgroup or 0], False):
            yield found.span(found.lastgroup or 0)
