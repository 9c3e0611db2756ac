"""The formats that can be imported. A built-in one is a module or a folder here, and a line below."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Protocol, cast

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json

if TYPE_CHECKING:
    from context_time_machine.importers.input.source import Source
    from context_time_machine.importers.run import ImportedRun

ENTRY_POINTS = "context_time_machine.importers"


class Importer(Protocol):
    def recognises(self, source: "Source") -> bool: ...

    def read(self, source: "Source") -> "Iterable[ImportedRun | Json]":
        """A dict is read as generic JSON if it has `turns`, and as a raw conversation if not."""


@dataclass(frozen=True)
class LogFormat:
    # Stored in its records. For a built-in format, also the name of its module.
    name: str
    # What else `--format` takes for it.
    other_names: tuple[str, ...] = ()
    # Whether `--turns` and `--role` change how it is read.
    takes_turns: bool = False
    takes_roles: bool = False
    plugin: EntryPoint | None = None

    def importer(self) -> Importer:
        return cast(Importer, self.plugin.load() if self.plugin else import_module(f"{__name__}.{self.name}"))


# In the order in which they are tried: those that need not be JSON, and then the most particular.
_BUILT_IN = (
    LogFormat("livecontext", ("sqlite",), takes_turns=True, takes_roles=True),
    LogFormat("inspect_ai", ("inspect", "eval")),
    LogFormat("openhands"),
    LogFormat("codex"),
    LogFormat("claude_code"),
    LogFormat("gemini_cli", ("gemini",)),
    LogFormat("atif", ("harbor",)),
    LogFormat("opencode"),
    LogFormat("swe_agent", ("sweagent",)),
    LogFormat("langsmith"),
    LogFormat("langfuse"),
    LogFormat("otel", ("opentelemetry", "otlp", "openinference")),
    LogFormat("generic_json", ("generic", "json"), takes_turns=True, takes_roles=True),
    LogFormat(
        "raw_conversation",
        ("raw", "conversation", "openai", "anthropic", "tau_bench", "mini_swe_agent"),
        takes_roles=True,
    ),
)
BUILT_IN = {format.name: format for format in _BUILT_IN}


def plugins() -> dict[str, LogFormat]:
    return {
        point.name: LogFormat(point.name, takes_turns=True, takes_roles=True, plugin=point)
        for point in entry_points(group=ENTRY_POINTS)
    }


def format_named(name: str) -> LogFormat:
    installed = plugins()
    if name in installed:
        try:
            installed[name].importer()
        except Exception as error:
            raise BadInput(f"cannot load the {name} importer: {error!r}") from error
        return installed[name]
    for format in _BUILT_IN:
        if name.lower().replace("-", "_") in (format.name, *format.other_names):
            return format
    raise BadInput(f"unknown format {name!r}; choose one of {', '.join([*BUILT_IN, *installed])}")
