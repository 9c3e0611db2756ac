"""Mask what its place in a URL or a command shows to be a credential, and leave the rest readable."""

import re
from collections.abc import Iterable, Iterator

from context_time_machine.records.redaction import MASK, Redactor
from context_time_machine.records.secret_shapes import is_credential_field, names_a_credential, without_scheme

_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,80}+)"
_QUOTED = r"""\\?"(?P<double>[^"]*?)\\?"|'(?P<single>[^']*)'"""
_WORD = re.compile(rf"""{_QUOTED}|(?P<bare>[^\s&;|"']+)""")
_HEADER_VALUE = re.compile(rf"""{_QUOTED}|(?P<bare>[^"'\n]+)""")
# What comes before a value, and how far that value goes.
_NAMED = (
    (re.compile(rf"{_NAME}=(?!=)"), _WORD),
    (re.compile(r"(?:\[|%5[Bb])(?P<name>[\w.-]{1,80}+)(?:\]|%5[Dd])="), _WORD),
    (re.compile(rf"(?=-){_NAME}[ \t]+(?!-)"), _WORD),
    (re.compile(rf"""{_NAME}\\?["']?:(?!//)[ \t]*"""), _HEADER_VALUE),
)
_UNNAMED = tuple(
    re.compile(pattern)
    for pattern in (
        r"""://([^\s/?#"']+)@""",
        r"""\bcurl\b[^\n|;]{0,2000}?\s(?:-[a-zA-Z]{0,8}u|-[-a-z]*-user)[ =]?["']?[^\s:"']*:([^\s"']+)""",
        r"""\b(?:mysql\w*|mariadb)\b[^\n|;]{0,2000}?\s-p["']?([^\s"']+)""",
        r"""\b(?:sshpass|login)\b[^\n|;]{0,2000}?\s-p ?["']?([^\s"']+)""",
        # As in `aws configure set` and `npm config set`.
        r"""(?i)\bset\s+\S{0,200}?(?:secret_access_key|api[-_]?key|token|password|secret)\s+["']?([^\s"']+)""",
        # Slack, Discord and Telegram take the key in the path.
        r"/(?:services/T\w+/B\w+|api/webhooks/\d+)/([\w-]+)",
        r"/bot(\d+:[\w-]+)",
    )
)
_KEY_LIKE = re.compile(r"(?=.*\d)[\w~+/=-]{12,}")
_SCRIPT_FLAG = re.compile(r"-[a-z]*c")
_ALSO_CREDENTIALS = re.compile(r"(?i:^(?:appid|jwt|session_?id)$)|[a-z](?:Token|Secret)$")


def mask_text(text: str, redactor: Redactor) -> str:
    """For a URL, or a command that a shell will read."""
    return _masked(text, _secret_spans(text, redactor), redactor)


def mask_words(words: list[str], redactor: Redactor) -> list[str]:
    """A word may be the value of the flag before it, or a whole command for a shell."""
    spans = list(_unnamed_spans(" ".join(words)))
    masked, start, previous = [], 0, ""
    for word in words:
        end = start + len(word)
        found = [(first - start, last - start) for first, last in spans if start <= first < last <= end]
        name, equals, value = word.partition("=")
        if previous.startswith("-") and _is_secret(previous, word, redactor) and not word.startswith("-"):
            found.append((0, len(word)))
        elif equals and not _SCRIPT_FLAG.fullmatch(previous) and _is_secret(name, value, redactor):
            found.append((len(name) + 1, len(word)))
        masked.append(_masked(word, [*found, *_secret_spans(word, redactor)], redactor))
        start, previous = end + 1, word
    return masked


def _secret_spans(text: str, redactor: Redactor) -> Iterator[tuple[int, int]]:
    yield from _unnamed_spans(text)
    for opening, extent in _NAMED:
        position = 0
        while named := opening.search(text, position):
            position = named.end()
            value = _is_credential(named["name"]) and extent.match(text, position)
            if value and _is_secret(named["name"], value[value.lastindex or 0], redactor):
                yield value.span(value.lastindex or 0)
                position = value.end()


def _unnamed_spans(text: str) -> Iterator[tuple[int, int]]:
    return (match.span(1) for pattern in _UNNAMED for match in pattern.finditer(text))


def _is_credential(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+", name)) and (
        names_a_credential(name) or is_credential_field(name) or bool(_ALSO_CREDENTIALS.search(name))
    )


def _is_secret(name: str, value: str, redactor: Redactor) -> bool:
    if not value or not _is_credential(name) or re.fullmatch(r"\$\{?[A-Z_]+\}?", value):
        return False
    # A `page_token`, or code such as `password=given`, is subject matter that a fork has to send again.
    if is_credential_field(name) and _KEY_LIKE.fullmatch(without_scheme(value)):
        redactor.learn(without_scheme(value))
    return True


def _masked(text: str, spans: Iterable[tuple[int, int]], redactor: Redactor) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        secret = text[max(start, position) : end]
        if secret and not MASK.fullmatch(secret):
            pieces += [text[position:start], redactor.mask_for(secret)]
            position = end
    return redactor.mask("".join([*pieces, text[position:]]))
