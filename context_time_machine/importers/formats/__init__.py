"""The built-in formats: one module, or one folder, for each."""

from collections.abc import Iterable
from typing import Protocol

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats import (
    atif,
    claude_code,
    codex,
    conversation,
    gemini_cli,
    generic,
    inspect_ai,
    langfuse,
    langsmith,
    livecontext,
    opencode,
    openhands,
    otel,
    swe_agent,
)
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import ImportedRun


class Importer(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[ImportedRun | Json]:
        """A dict is read as generic JSON if it has `turns`, and as a raw conversation if not."""


# Those that need not be JSON come first, and then the most particular.
BUILT_IN: dict[str, Importer] = {
    "livecontext": livecontext,
    "inspect_ai": inspect_ai,
    "openhands": openhands,
    "codex": codex,
    "claude_code": claude_code,
    "gemini_cli": gemini_cli,
    "atif": atif,
    "opencode": opencode,
    "swe_agent": swe_agent,
    "langsmith": langsmith,
    "langfuse": langfuse,
    "otel": otel,
    "generic_json": generic,
    "raw_conversation": conversation,
}
OTHER_NAMES = {
    **dict.fromkeys(
        ("raw", "conversation", "openai", "anthropic", "tau_bench", "mini_swe_agent"), "raw_conversation"
    ),
    **dict.fromkeys(("generic", "json"), "generic_json"),
    **dict.fromkeys(("opentelemetry", "otlp", "openinference"), "otel"),
    **dict.fromkeys(("inspect", "eval"), "inspect_ai"),
    "sqlite": "livecontext",
    "gemini": "gemini_cli",
    "harbor": "atif",
    "sweagent": "swe_agent",
}
