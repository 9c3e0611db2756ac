"""Record the tools that frameworks run, and take agents' names from them. Each has a module here."""

import sys
from importlib import import_module

from context_time_machine.recorder.core.patch_points import PatchPoint

# By the framework's module whose import brings in ours.
INTEGRATIONS = {
    "agents": "openai_agents",
    "anthropic.lib.tools": "anthropic_runner",
    "langchain_core.tools": "langchain",
    "langgraph.pregel": "langgraph",
    "litellm": "litellm",
    "mcp": "mcp",
    "openai.lib.responses_tool_runner": "openai_runner",
    "pydantic_ai": "pydantic_ai",
}
# The agent may have a module of its own by one of these names, but hardly with these in it.
_TELLTALES = {"agents": ("agents.run_context", "agents.model_settings"), "mcp": ("mcp.shared",)}


def patch_points_of(imported: str) -> tuple[PatchPoint, ...]:
    if not all(name in sys.modules for name in _TELLTALES.get(imported, ())):
        return ()
    patch_points: tuple[PatchPoint, ...] = import_module(f"{__name__}.{INTEGRATIONS[imported]}").PATCH_POINTS
    return patch_points
