"""What libraries fetch for themselves, and a rerun does without: access tokens, and litellm's tables."""

import inspect
from functools import partial

from context_time_machine.common.errors import RerunMismatch
from context_time_machine.recorder.core.guards import OWN_SERVICE, as_a_fetch, check_connection, is_contained
from context_time_machine.recorder.frameworks.rewiring import Invocation, rewired

_TOKEN = "timemachine-rerun-needs-no-token"


def _may_fetch() -> bool:
    try:
        check_connection(OWN_SERVICE)
    except RerunMismatch:
        return False
    return True


async def _token_async() -> str:
    return _TOKEN


def _fetching(invocation: Invocation) -> Invocation:
    return invocation._replace(function=as_a_fetch(invocation.function))


def _provided(attribute: str, invocation: Invocation) -> Invocation:
    if getattr(invocation.instance, attribute) is None:
        return invocation
    if _may_fetch():
        return _fetching(invocation)
    provider = _token_async if inspect.iscoroutinefunction(invocation.function) else lambda: _TOKEN
    return invocation.with_attributes(**{attribute: provider})


def _google(invocation: Invocation) -> Invocation:
    return _fetching(invocation) if _may_fetch() else invocation.with_attributes(access_token=_TOKEN)


def _litellm_is_offline(invocation: Invocation) -> Invocation:
    """Its native code does the download, out of the hooks' reach."""
    is_online = _may_fetch() and not is_contained()
    return invocation if is_online else invocation._replace(function=lambda: True)


_azure = partial(_provided, "_azure_ad_token_provider")

PATCH_POINTS = (
    *(
        rewired(module, f"{kind}{name}", rewire)
        for kind in ("", "Async")
        for module, name, rewire in (
            ("openai", "OpenAI._refresh_api_key", partial(_provided, "_api_key_provider")),
            ("openai", "AzureOpenAI._get_azure_ad_token", _azure),
            ("anthropic", "AnthropicFoundry._get_azure_ad_token", _azure),
            ("anthropic", "AnthropicVertex._ensure_access_token", _google),
        )
    ),
    rewired("litellm.litellm_core_utils.offline_mode", "is_offline_mode", _litellm_is_offline),
)
