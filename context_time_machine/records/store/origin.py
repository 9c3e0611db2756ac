"""Whether this user made a record. A cloned repository can bring records that name any command or URL."""

import hmac
import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import state_dir, user_key
from context_time_machine.records.format.metadata import Metadata

if TYPE_CHECKING:
    from context_time_machine.records.format.event_types import RequestEvent


def command_signature(metadata: Metadata) -> str:
    return _sign("command", metadata.command, metadata.cwd, metadata.executable)


def target_signature(request: Json) -> str:
    """Covers where a request went, and which key went with it."""
    return _sign("target", request.get("url"), request.get("key_env"))


def trusts_command(metadata: Metadata) -> bool:
    return hmac.compare_digest(
        metadata.signature.encode(errors="replace"), command_signature(metadata).encode()
    )


def trusts_target(request: "RequestEvent") -> bool:
    return request.signature == target_signature(request.fields)


def remember_patterns(patterns: list[re.Pattern[str]]) -> str:
    """Keep a run's redaction patterns for its forks, outside the record: a pattern may be the secret."""
    listed = [[pattern.pattern, pattern.flags] for pattern in patterns]
    name = _sign("patterns", listed)
    with suppress(OSError):
        folder = state_dir() / "patterns"
        folder.mkdir(mode=0o700, exist_ok=True)
        if not (folder / name).exists():
            (folder / name).touch(mode=0o600)
            (folder / name).write_text(json.dumps(listed))
    return name


def recall_patterns(metadata: Metadata) -> list[re.Pattern[str]] | None:
    """None if the record was made with patterns that this user does not have."""
    if metadata.patterns is None:
        return []
    with suppress(OSError, ValueError, TypeError, re.error):
        if metadata.patterns.isalnum():
            listed = json.loads((state_dir() / "patterns" / metadata.patterns).read_text())
            return [re.compile(pattern, flags) for pattern, flags in listed]
    return None


def _sign(*facts: object) -> str:
    # No UTF-8 text holds this byte, so a mask is never a signature.
    return hmac.digest(user_key(), b"\xff" + json.dumps(facts).encode(), "sha256").hex()[:24]
