"""Say which program wrote a file that cannot be read, by the names of its fields."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from context_time_machine.common.errors import BadInput
from context_time_machine.importers.input.source import Source


def _fields(*names: str) -> tuple[str, ...]:
    # Inside a JSON string the closing quote is escaped, so a message that quotes these does not match.
    return tuple(rf'"(?:{name})"\s*:' for name in names)


# What each file is, the format that reads it if one does, and the patterns that its opening has.
_PRODUCERS: list[tuple[str, str | None, tuple[str, ...]]] = [
    ("a Gemini CLI session", "gemini_cli", _fields("projectHash", "sessionId")),
    ("a SWE-agent trajectory", "swe_agent", _fields("trajectory", "action", "observation", "thought")),
    ("an Inspect AI log", "inspect_ai", _fields("eval", "task_id", "dataset")),
    ("an ATIF trajectory", "atif", (r'"schema_version"\s*:\s*"ATIF',)),
    ("an OpenHands event log", "openhands", _fields("llm_message|tool_call_metadata", "source")),
    ("an OpenCode session", "opencode", _fields("sessionID", "messageID", "parts")),
    ("Gemini CLI's streamed output", None, (r'"type"\s*:\s*"init"', r'"model"\s*:\s*"(?:auto|gemini)')),
    ("OpenCode's streamed output", None, (r'"type"\s*:\s*"step_start"', *_fields("sessionID"))),
    ("an Amp thread", None, (r'"id"\s*:\s*"T-', *_fields("messageId"))),
    ("the chat panel's log of Cline or Roo Code", None, (r'"type"\s*:\s*"say"', *_fields("ts"))),
    (
        "a Roo Code history that was condensed or cut",
        None,
        _fields("ts", "isSummary|condenseParent|truncationParent"),
    ),
    ("a Continue session", None, _fields("history", "contextItems")),
    ("a Cursor chat", None, _fields("bubbleId|composerId")),
    ("a Cursor agent transcript", None, (r'\A\W*"role"\s*:\s*"user",\s*"message"\s*:\s*\{\s*"content"',)),
    ("an Aider chat history", None, (r"\A\W*aider chat started at",)),
    ("a GitHub Copilot chat", None, _fields("responderUsername", "requests")),
    ("a ChatGPT export", None, _fields("mapping", "author", "create_time")),
    ("a Claude.ai export", None, _fields("chat_messages", "sender")),
    (
        "a list of the Vercel AI SDK's UI messages",
        None,
        _fields("toolCallId", "state", "parts|toolInvocations"),
    ),
    ("a list of Pydantic AI's messages", None, _fields("part_kind")),
    (
        "a list of AutoGen's messages",
        None,
        (*_fields("source"), r'"models_usage"|"(?:User|Assistant)Message"'),
    ),
    ("a list of Langfuse traces without their observations", None, _fields("htmlPath", "observations")),
]


@contextmanager
def naming_the_producer(source: Source) -> Iterator[None]:
    """Adds what the file seems to be to a refusal of it."""
    try:
        yield
    except BadInput as error:
        if producer := producer_of(source):
            error.args = (f"{error}. It looks like {producer}",)
        raise


def producer_of(source: Source) -> str | None:
    with suppress(BadInput):
        opening = source.head.decode(errors="replace")
        for producer, format, patterns in _PRODUCERS:
            if all(re.search(pattern, opening) for pattern in patterns):
                return f"{producer}, which {f'`--format {format}` reads' if format else 'cannot be imported'}"
    return None
