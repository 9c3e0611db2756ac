"""The built-in formats: one module, or one folder, for each."""

from collections.abc import Iterable
from typing import Protocol

from context_time_machine.importers.formats import (
    claude_code,
    codex,
    conversation,
    generic,
    langfuse,
    langsmith,
    livecontext,
    otel,
)
from context_time_machine.importers.run import Run
from context_time_machine.importers.source import Source
from context_time_machine.records.jsonio import Json


class Importer(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[Run | Json]:
        """A dict is read as generic JSON if it has `turns`, and as a raw conversation if not."""


# The most particular first.
BUILT_IN: dict[str, Importer] = {
    "livecontext": livecontext,
    "codex": codex,
    "claude_code": claude_code,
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
    "sqlite": "livecontext",
}
