"""What would make a provider reject a request."""

from context_time_machine.common.jsonio import Json
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.pairing import ToolPairing
from context_time_machine.history.server_held import has_encrypted_summary, hidden_by_server
from context_time_machine.providers.editing import RequestEditor


def faults(dialect: RequestEditor, request: Json, headers: Json) -> list[str]:
    """Each completes the sentence "The request ...". The orphans are those that the profile would find."""
    sent = RequestHistory.of(dialect, request).messages
    hidden = hidden_by_server(dialect.family, [message.utterance for message in sent], request)
    seen = [message for position, message in enumerate(sent) if position not in hidden]
    orphans = [
        f"has the tool call {orphan.call_id}, but no result for it"
        if orphan.kind == "call"
        else f"has a result for the tool call {orphan.call_id}, but not the call"
        for orphan in ToolPairing(seen, dialect.family, has_encrypted_summary(seen)).unpaired
    ]
    return orphans + dialect.faults(request, headers)
