"""What would make a provider reject a request."""

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing import RequestEditor, pair_up
from context_time_machine.providers.neutral import Role

# Anthropic's API has no sampling parameters from this version on.
_WITHOUT_SAMPLING = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")


def faults(dialect: RequestEditor, request: Json, headers: Json) -> list[str]:
    """Each completes the sentence "The request ..."."""
    history = dialect.history(request)
    pairs = pair_up(history)
    answered = {(call, history[result].answers) for result, call in pairs.items()}
    found = [
        f"has a result for the tool call {entry.answers}, but not the call"
        for position, entry in enumerate(history)
        if entry.answers is not None and position not in pairs
    ]
    found += [
        f"has the tool call {call.id}, but no result for it"
        for position, entry in enumerate(history)
        for call in entry.calls
        if (position, call.id) not in answered
    ]
    if not history and not (dialect.family.name == "chat" and dialect.system(request)):
        found.append("has no messages")
    if request.get("tool_choice") not in (None, "none", "auto") and not request.get("tools"):
        found.append("has a tool_choice, but no tools")
    if dialect.family.name == "anthropic":
        if history and history[-1].role is Role.ASSISTANT:
            found.append("ends with the assistant's own message, where it needs the user's")
        if "max_tokens" not in request:
            found.append("has no max_tokens")
        if str(headers.get("anthropic-version", "")) >= _WITHOUT_SAMPLING:
            found += [
                f"has {name}, which this version of the API refuses" for name in _SAMPLING if name in request
            ]
    return found
