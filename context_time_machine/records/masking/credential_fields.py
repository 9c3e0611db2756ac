"""Which headers, variables and fields hold credentials. `names` judges the names in free text."""

import re
from functools import lru_cache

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
