"""What Claude Code attaches to a conversation: files, hooks' output, reminders and the like."""

from collections.abc import Iterator
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.providers.shapes import as_dict, as_text, dicts

# Older versions log an attachment's data but not its wording. These are the fields that the wording quotes.
_QUOTED = {
    "file": ("filename", "content.file.content", "content.file.cells.source"),
    "directory": ("path", "content"),
    "edited_text_file": ("filename", "snippet"),
    "selected_lines_in_ide": ("filename", "content"),
    **dict.fromkeys(("opened_file_in_ide", "compact_file_reference", "pdf_reference"), ("filename",)),
    "plan_file_reference": ("planFilePath", "planContent"),
    "nested_memory": ("content.path", "content.content"),
    "relevant_memories": ("memories.content",),
    "instructions": ("files.content",),
    "invoked_skills": ("skills.content",),
    "mcp_resource": ("uri", "content.contents.text"),
    "diagnostics": ("files.uri", "files.diagnostics.message"),
    "todo_reminder": ("content.content",),
    "task_reminder": ("content.subject",),
    "task_status": ("description", "status", "deltaSummary"),
    "teammate_mailbox": ("messages.text",),
    **dict.fromkeys(("skill_listing", "critical_system_reminder"), ("content",)),
    **dict.fromkeys(("deferred_tools_delta", "agent_listing_delta"), ("addedLines",)),
    "mcp_instructions_delta": ("addedBlocks",),
    **dict.fromkeys(("model", "total_tokens_reminder"), ("text",)),
    "date": ("date",),
    "date_change": ("newDate",),
    **dict.fromkeys(("hook_success", "hook_additional_context"), ("content",)),
    "hook_blocking_error": ("blockingError.blockingError",),
    "hook_stopped_continuation": ("message",),
    "async_hook_response": ("response.systemMessage", "response.hookSpecificOutput.additionalContext"),
}
# The output of other hooks is only for the user.
_HOOKS_THAT_SPEAK = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")
# Never sent, or sent in fixed words that are not logged.
_WITHOUT_TEXT = (
    *("already_read_file", "command_permissions", "dynamic_skill", "edited_image_file", "structured_output"),
    *("hook_cancelled", "hook_error_during_execution", "hook_non_blocking_error", "hook_system_message"),
    *("hook_permission_decision", "hook_deferred_tool", "max_turns_reached", "current_session_memory"),
    *("plan_mode", "plan_mode_reentry", "plan_mode_exit", "auto_mode", "auto_mode_exit", "output_style"),
    *("team_context", "agent_mention", "companion_intro", "background_task_status", "task_progress", "todo"),
    *("prompt_snapshot", "deferred_tools_record", "model_call", "goal_status"),
)


def held_by(fields: Json) -> Json:
    return as_dict(fields.get("attachment"))


def content_of(fields: Json) -> Any:
    if rendered := dicts(fields.get("rendered")):
        contents = (message.get("content") for message in rendered)
        return [block for content in contents for block in dicts(content) or [_text(as_text(content))]]
    attachment = held_by(fields)
    kind = as_text(attachment.get("type"))
    if kind == "queued_command":
        return attachment.get("prompt")
    if kind == "hook_success" and attachment.get("hookEvent") not in _HOOKS_THAT_SPEAK:
        return None
    quoted = [text for path in _QUOTED.get(kind, ()) for text in _texts_at(attachment, path.split("."))]
    return "\n".join([f"[attachment: {kind}]", *quoted]) if quoted else None


def is_unknown(fields: Json) -> bool:
    attachment = held_by(fields)
    kind = as_text(attachment.get("type"))
    is_known = kind in _QUOTED or kind in _WITHOUT_TEXT or kind == "queued_command" or "rendered" in fields
    return not is_known and agent_logs.has_prose(attachment)


def system_prompt_in(fields: Json) -> list[Json]:
    attachment = held_by(fields)
    parts = attachment.get("systemPrompt") if attachment.get("type") == "prompt_snapshot" else None
    # A marker between two parts is in capitals and underscores.
    return [_text(part) for part in _texts_at(parts, []) if not part.startswith("__")]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _texts_at(value: Any, path: list[str]) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _texts_at(item, path)
    elif path:
        yield from _texts_at(as_dict(value).get(path[0]), path[1:])
    elif value and isinstance(value, str):
        yield value
