"""What one line of a transcript is, and what it gives the model."""

import re
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code import attachments
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.providers.content import blocks_of
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

MESSAGES = ("user", "assistant")
# The model that is named on a reply which Claude Code wrote itself.
SYNTHETIC = "<synthetic>"

# Lines that take messages out of the context in a way that the transcript does not show.
_COLLAPSES = ("marble-origami-commit",)
# Whatever Claude Code or an editor puts into a user's message begins with a tag, or is this notice.
_NOT_TYPED = re.compile(r"\s*(<[a-z]+[-_][\w-]+[ >]|\[Request interrupted|Caveat: The messages below)")
# A skill or a prompt that was run as a command. Claude Code's own commands begin with their name.
_COMMAND = re.compile(
    r"<command-message>.*?<command-name>(.*?)</command-name>(?:\s*<command-args>([^<]*))?", re.S
)


def kind_of(fields: Json) -> str:
    kind = as_text(fields.get("type")).strip().lower()
    if kind == "attachment":
        return as_text(attachments.held_by(fields).get("type")) or kind
    return as_text(fields.get("subtype")) or kind if kind == "system" else kind


def message_of(fields: Json) -> Json:
    return as_dict(fields.get("message"))


def is_reply(fields: Json) -> bool:
    is_made_up = fields.get("isVirtual") or fields.get("isApiErrorMessage")
    return kind_of(fields) == "assistant" and message_of(fields).get("model") != SYNTHETIC and not is_made_up


def given_by(fields: Json) -> Json | None:
    """The message that the line adds to the history."""
    kind = kind_of(fields)
    content: Any = None
    if fields.get("isVirtual") or fields.get("isApiErrorMessage"):
        return None
    if "attachment" in fields:
        content = attachments.content_of(fields)
    elif kind == "local_command":
        content = fields.get("content")
    elif kind in MESSAGES:
        content = message_of(fields).get("content")
    return {"role": kind if kind in MESSAGES else "user", "content": content} if content else None


def blocks_given_by(fields: Json) -> list[Any]:
    return blocks_of(given_by(fields) or {})


def is_unknown_input(fields: Json, renders_attachments: bool) -> bool:
    """Whether it may have changed the context in a way that we cannot follow."""
    kind = kind_of(fields)
    if "attachment" in fields:
        return not renders_attachments and attachments.is_unknown(fields)
    if kind in MESSAGES or fields.get("type") in ("system", "progress", "result", "stream_event"):
        return False
    is_in_chain = "parentUuid" in fields and agent_logs.has_prose(fields.get("content"))
    return kind in _COLLAPSES or is_in_chain or bool(fields.get("message"))


def withdrawn_by(fields: Json) -> list[str]:
    """The uuids of earlier lines that are no longer sent, such as a refused attempt."""
    lists = (
        *(fields.get(name) for name in ("supersedesUuids", "supersedes", "retractedMessageUuids")),
        as_dict(fields.get("snipMetadata")).get("removedUuids"),
    )
    return [as_text(uuid) for uuids in lists for uuid in as_list(uuids)]


def failure_in(fields: Json) -> str | None:
    if fields.get("isApiErrorMessage"):
        return "\n".join(as_text(block.get("text")) for block in dicts(blocks_of(message_of(fields))))
    if kind_of(fields) != "api_error":
        return None
    error = fields.get("error")
    while as_dict(error).get("error"):
        error = as_dict(error)["error"]
    return as_text(as_dict(error).get("message") or error)


def typed_text(fields: Json) -> str:
    is_added = any(fields.get(name) for name in ("isMeta", "isCompactSummary", "isSidechain"))
    if kind_of(fields) != "user" or is_added:
        return ""
    texts = [as_text(block.get("text")) for block in dicts(blocks_of(message_of(fields)))]
    if texts and (command := _COMMAND.match(texts[0][:1000])):
        return f"{command[1]} {command[2] or ''}".strip()
    return " ".join(text for text in texts if not _NOT_TYPED.match(text)).strip()


def camel_cased(value: Any) -> Any:
    """The Agent SDK's stream spells in snake case what a transcript spells in camel case."""
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_(.)", lambda found: found[1].upper(), name): camel_cased(held)
        for name, held in value.items()
    }
