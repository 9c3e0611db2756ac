"""What the recorder tells the person who runs the agent, and the command that launched it."""

import json
import os
import sys
from contextlib import suppress

_OTHER_CLIENTS = ("requests", "aiohttp", "botocore", "grpc", "urllib.request")


def notify(message: str) -> None:
    """Printed, not `warnings.warn`ed: an agent that makes warnings errors must not fail because of us."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"timemachine: {message}\n")


def why_no_model_call(*, failed: bool, missed: str | None, other_calls: bool, host: str | None) -> str:
    """The likeliest reason that a run recorded no step."""
    if missed:
        return missed
    if failed:
        return "the code failed before it reached one"
    if other_calls:
        return "it called the provider, but never for a reply (only embeddings, token counts or the like)"
    if host:
        return (
            f"its requests (the last to {host}) were not OpenAI Chat, OpenAI Responses or Anthropic Messages"
        )
    if "openai" in sys.modules or "anthropic" in sys.modules:
        return "an SDK was loaded but sent nothing; the reply may have come from a cache or another process"
    if clients := [name for name in _OTHER_CLIENTS if name in sys.modules]:
        return f"only httpx and httpx2 are captured, and this program loaded {', '.join(clients)} instead"
    return "the code never imported openai or anthropic, nor sent a request through httpx"


def report_to_launcher(path: str | None, **fields: object) -> None:
    """Any number of processes may append to one file."""
    if path is None:
        return
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, json.dumps({"pid": os.getpid(), **fields}).encode() + b"\n")
        finally:
            os.close(descriptor)
