"""What a credential looks like when nobody has told us that it is one."""

import re
from functools import lru_cache

# A key starts a word, also after an escape such as %20 or a colour code.
_BOUNDARIES = (r"(?<![A-Za-z0-9]{0})", r"(?<=%[0-9A-F][0-9A-F]{0})", r"(?<=[\d\[]m{0})")
_HAS_DIGIT = r"(?=[\w.~+/%-]{0,200}\d)"
_WORD = r"(?:[a-z]{1,14}+|[a-z\d]{1,4}+)"
_NOT_PLAIN_WORDS = rf"(?!{_WORD}(?:[-_]+{_WORD})+(?![\w-]))"


def _key(prefix: str, rest: str) -> tuple[str, re.Pattern[str]]:
    # The prefix comes first so that the regex engine can skip ahead to it.
    literal = re.escape(prefix)
    boundary = "|".join(template.format(literal) for template in _BOUNDARIES)
    return prefix, re.compile(f"{literal}(?:{boundary}){rest}", re.ASCII)


def _after(needle: str, pattern: str) -> tuple[str, re.Pattern[str]]:
    return needle, re.compile(pattern, re.ASCII)


# Each entry is a substring that every match holds, and the pattern. Where a pattern has a group
# named "secret", only that group is masked. None can match a quote, so JSON text stays valid.
SHAPES: tuple[tuple[str, re.Pattern[str]], ...] = (
    _key("sk-", _NOT_PLAIN_WORDS + r"[\w-]{16,}"),
    *(_key(prefix, r"[A-Za-z0-9]{16,}") for prefix in ("sk_live_", "sk_test_", "gsk_")),
    _key("xai-", r"[A-Za-z0-9]{32,}"),
    _key("hf_", r"[A-Za-z0-9]{30,}"),
    _key("AIza", r"[\w-]{35}(?![\w-])"),
    _key("AKIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    _key("ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    *(_key(f"gh{kind}_", r"[A-Za-z0-9]{30,}") for kind in "pos"),
    _key("github_pat_", r"\w{30,}"),
    _key("glpat-", r"[\w-]{20,}"),
    *(_key(f"xox{kind}-", r"[A-Za-z0-9-]{16,}") for kind in "bp"),
    _key("eyJ", r"[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"),
    _after("Bearer ", r"Bearer " + _HAS_DIGIT + r"(?P<secret>[\w.~+/-]{15,}[\w~+/-]=*)"),
    _after("@", r"://[\w.%+-]{0,100}:(?P<secret>[\w.~%!$&*+=-]{4,200})@"),
    _after("key=", r"[?&](?:api[_-]?)?key=" + _HAS_DIGIT + r"(?P<secret>[\w.~%-]{16,})"),
    _after("_token=", r"[?&](?:access|auth)_token=" + _HAS_DIGIT + r"(?P<secret>[\w.~%-]{16,})"),
    _after(
        "PRIVATE KEY-----",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s+[\w-]+: [\w,-]+)*+(?:\s*[A-Za-z0-9+/=]{20,}+)++"
        r"(?:\s*[A-Za-z0-9+/=]*+\s*-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    ),
)

# The end of a text that more text could turn into one of the shapes.
OPEN_ENDING = re.compile(r"-----BEGIN(?!.*-----END[A-Z ]*-----)|(?:Bearer )?(?<![!-~])[!-~]*+\Z", re.DOTALL)

_SCHEME = re.compile(r"^(?:bearer|basic|token) ", re.IGNORECASE)
_CREDENTIAL_NAME = re.compile(
    r"(?:passw(?:or)?d|passphrase|secret[-_]key[-_]base|(?:^|[-_])(?:(?:api|access|secret)?key|(?:api|access|auth)?token|secret|pass|pwd"
    r"|credentials?|auth|authorization|cookie|signature|sig))(?:[-_]?\d+)?$",
    re.IGNORECASE,
)
# Narrower: in a tool's data, `key`, `secret` and `page_token` are as likely to be the subject matter.
_CREDENTIAL_FIELD = re.compile(
    r"(?:(?:api|secret|private)[-_]?key|passw(?:or)?d|passphrase|client[-_]?secret|authorization"
    r"|(?:access|auth|api|refresh|bearer)[-_]?token)$",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def is_credential_field(name: str) -> bool:
    return bool(_CREDENTIAL_FIELD.search(name))


@lru_cache(maxsize=4096)
def names_a_credential(name: str) -> bool:
    """Whether a header, URL parameter, flag or environment variable is named like a credential."""
    return bool(_CREDENTIAL_NAME.search(name)) and "idempotency" not in name.lower()


def without_scheme(value: str) -> str:
    """The credential in a value such as "Bearer abc"."""
    return _SCHEME.sub("", value)


def is_distinctive(value: str) -> bool:
    """Whether a credential can be masked wherever it appears. A stand-in such as "ollama" cannot."""
    if not any(map(str.isalpha, value)):
        return False
    return len(value) >= 12 or (len(value) >= 8 and any(map(str.isdigit, value)))
