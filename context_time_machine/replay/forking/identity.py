"""Tell, as it is made, whether a request comes from the agent that a fork edits."""

import re
from dataclasses import dataclass

from context_time_machine.providers.editing.dialect import Dialect
from context_time_machine.providers.family import TOOL_FIELDS, tool_name
from context_time_machine.providers.shapes import as_list
from context_time_machine.records.jsonio import Json
from context_time_machine.records.payloads import digest
from context_time_machine.replay.forking.following import Mark, overlap


def setup_of(dialect: Dialect, request: Json) -> str:
    """A digest of the system prompt, and one of the tools' names. A prompt may hold the time, or an id."""
    system = dialect.system(request)
    prompt = re.sub(
        r"[0-9a-f-]*\d[0-9a-f-]*", "0", "".join(part.text for part in system.parts) if system else ""
    )
    tools = sorted(tool_name(tool) for name in TOOL_FIELDS for tool in as_list(request.get(name)))
    return ":".join(digest(text.encode(errors="replace")).hex()[:8] for text in (prompt, " ".join(tools)))


@dataclass
class Identity:
    """The agent's name, or else the set-ups that it and the other agents had in the parent."""

    name: str | None
    own: list[str]
    others: list[str]

    def recognises(self, name: str | None, setup: str, marks: list[Mark], earlier: list[list[Mark]]) -> bool:
        """`earlier` are the histories that the agent is known to have sent."""
        if name is not None or self.name is not None:
            return name == self.name
        continues = any(history and history[-1] in marks for history in earlier)
        if setup in self.own:
            return setup not in self.others or continues
        if setup in self.others:
            return False
        # New to the parent: the agent has changed one half of its set-up, or this is a side call.
        prompt, tools = setup.split(":")
        if not any(each.startswith(prompt) or each.endswith(tools) for each in self.own):
            return False
        is_same_agent = continues or any(overlap(history, marks) >= 1 / 3 for history in earlier)
        if is_same_agent:
            self.own = [*self.own, setup]
        return is_same_agent
