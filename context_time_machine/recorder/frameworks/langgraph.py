"""The names of LangGraph's graphs, among which are LangChain's agents."""

from context_time_machine.recorder.frameworks.rewiring import Invocation, as_agent, rewired

_UNNAMED = "LangGraph"


def _graph(invocation: Invocation) -> Invocation:
    name = invocation.instance.name
    return as_agent(invocation, None if name == _UNNAMED else name)


PATCH_POINTS = tuple(
    rewired("langgraph.pregel", f"Pregel.{method}", _graph) for method in ("stream", "astream")
)
