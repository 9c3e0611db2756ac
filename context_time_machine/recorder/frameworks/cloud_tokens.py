"""Stand-in access tokens. A cloud's client fetches one before each request, though a rerun sends nothing."""

import inspect
from functools import partial

from context_time_machine.errors import RerunMismatch
from context_time_machine.recorder.frameworks.rewiring import Invocation, rewired
from context_time_machine.recorder.guards import TOKEN_SERVICE, check_connection

_TOKEN = "timemachine-rerun-needs-no-token"


def _may_fetch_tokens() -> bool:
    try:
        check_connection(TOKEN_SERVICE)
    except RerunMismatch:
        return False
    return True


async def _token_async() -> str:
    return _TOKEN


def _provided(attribute: str, invocation: Invocation) -> Invocation:
    if getattr(invocation.instance, attribute) is None or _may_fetch_tokens():
        return invocation
    provider = _token_async if inspect.iscoroutinefunction(invocation.function) else lambda: _TOKEN
    return invocation.with_attributes(**{attribute: provider})


def _google(invocation: Invocation) -> Invocation:
    return invocation if _may_fetch_tokens() else invocation.with_attributes(access_token=_TOKEN)


_azure = partial(_provided, "_azure_ad_token_provider")

SEAMS = tuple(
    rewired(module, f"{kind}{name}", rewire)
    for kind in ("", "Async")
    for module, name, rewire in (
        ("openai", "OpenAI._refresh_api_key", partial(_provided, "_api_key_provider")),
        ("openai", "AzureOpenAI._get_azure_ad_token", _azure),
        ("anthropic", "AnthropicFoundry._get_azure_ad_token", _azure),
        ("anthropic", "AnthropicVertex._ensure_access_token", _google),
    )
)
