"""Passwords that well-known commands and functions take by position."""

import re
from collections.abc import Iterator

from context_time_machine.records.masking.rules.patterns import lazy_pattern
from context_time_machine.records.masking.rules.places import VALUE, Span, is_password

_REACH = 300

_WORD = r"""[^\s|;&]{1,100}+"""
_QUOTED = r"""(?:"(?P<double>[^"\n]{1,256}+)"|'(?P<single>[^'"\n]{1,256}+)')"""
_ARGUMENT = r"\s*+(?:\{[^{}\n]{0,200}+\}|[^,()\n]{1,200}+),\s*+b?"

# The functions, by how many arguments come before the password or key.
_CALLS = {
    0: "Fernet",
    1: (
        ".login .auth .authenticate auth.basic NetworkCredential UsernamePasswordCredentials "
        "PasswordAuthentication PlainCredentials PlainTextAuthProvider createHmac "
        "jwt.sign jwt.verify jwt.encode jwt.decode JWT.encode JWT.decode"
    ),
    2: ".getConnection mysqli mysqli_connect mysql_connect PDO Sequelize PlainAuth",
}
_CALL_SOURCES = {
    f"{name}(": rf"{re.escape(name)}\(b?(?:{_ARGUMENT}){{{before}}}{_QUOTED}\s*+[,)]"
    for before, names in _CALLS.items()
    for name in names.split()
}
# A browser is told to type into a field that is named for a password.
_FIELD = r"(?i:passw(?:or)?d)[^(),\n]{0,40}+"
_TYPING = {
    f".{verb}(": rf"(?:{_FIELD}\)\.{verb}\(|\.{verb}\([^(),\n]{{0,40}}?{_FIELD}, ?){_QUOTED}\)"
    for verb in ("fill", "type", "send_keys", "sendKeys")
}

# By the text at which the quick test stops, which is a needle or a part of `names._CLUE`.
_SOURCES = {
    "passwd -": rf"\b(?:ht|mosquitto_)passwd(?= -\w*b| -\w+ -\w*b)(?: -\w++)++ (?:{_WORD} ){{1,2}}{VALUE}",
    "passwd": r"""\becho ["']?[\w.-]++:(?P<password>[^\s"']++)["']? ?\| ?(?:sudo )?chpasswd""",
    "password": rf"\b(?:change_password {_WORD}|(?:mysqladmin|nmcli) [^\n|;&]*? password) {VALUE}",
    "add_user": rf"\badd_user {_WORD} {VALUE}",
    "cargo login": rf"\bcargo login {VALUE}(?=[\r\n\"]|\Z| [-&|])",
    "ult login": rf"\bvault login {VALUE}(?=[\r\n\"]|\Z| [-&|])",
    "-S": rf"\becho {VALUE} ?\| ?sudo -S",
    "-AsPlainText": rf"SecureString (?:-String )?{_QUOTED} -AsPlainText",
    "/user:": rf"\bnet use [^\n|;&]*?/user:{_WORD} (?!/){VALUE}",
    " /add": rf"\bnet user {_WORD} {VALUE} /add",
    "_passphrase ": rf"\bwpa_passphrase {_WORD} {VALUE}",
    **_CALL_SOURCES,
    "uth": rf"(?:(?:Basic|Digest|basic_)[Aa]uth|\bauth ?= ?)\({_ARGUMENT}{_QUOTED}\)",
}
_PATTERNS = {clue: lazy_pattern(source) for clue, source in (_SOURCES | _TYPING).items()}
CLUES = tuple(_PATTERNS)
NEEDLES = ("add_user", "/user:", " /add", "_passphrase ", *_CALL_SOURCES, *_TYPING)


def positional_secrets(text: str, offset: int) -> Iterator[Span]:
    """One of the `CLUES` starts at `offset`."""
    pattern = next(pattern for clue, pattern in _PATTERNS.items() if text.startswith(clue, offset))
    for found in pattern.finditer(text, max(0, offset - _REACH), offset + 2 * _REACH):
        if found.start() <= offset < found.end() and is_password(found[found.lastgroup or 0], False):
            yield found.span(found.lastgroup or 0)
