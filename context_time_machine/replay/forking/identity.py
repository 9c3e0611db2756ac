"""Tell, as it is made, whether a request comes from the agent that a fork edits."""

import zlib
from dataclasses import dataclass

from context_time_machine.providers.editing.dialect import Dialect
from context_time_machine.providers.family import TOOL_FIELDS, tool_name
from context_time_machine.providers.shapes import as_list
from context_time_machine.records.jsonio import Json
from context_time_machine.replay.forking.following import Mark, overlap
from context_time_machine.replay.playback.ignore import shape_of


def setup_of(dialect: Dialect, request: Json) -> list[int]:
    """Checksums of the system prompt and of the tools' names: numbers, which no pattern masks in a record."""
    system = dialect.system(request)
    prompt = shape_of("".join(part.text for part in system.parts) if system else "")
    tools = sorted(tool_name(tool) for name in TOOL_FIELDS for tool in as_list(request.get(name)))
    return [zlib.crc32(text.encode(errors="replace")) for text in (prompt, " ".join(tools))]


@dataclass
class Identity:
    """The agent's name, or else the set-ups that it and the other agents had in the parent."""

    name: str | None
    own: list[list[int]]
    others: list[list[int]]

    def recognises(
        self, name: str | None, setup: list[int], marks: list[Mark], earlier: list[list[Mark]]
    ) -> bool:
        """`earlier` are the histories that the agent is known to have sent."""
        if name is not None or self.name is not None:
            return name == self.name
        continues = any(history and history[-1] in marks for history in earlier)
        if setup in self.own:
            return setup not in self.others or continues
        if setup in self.others:
            return False
        # New to the parent: the agent has changed one half of its set-up, or this is a side call.
        if not any(prompt == setup[0] or tools == setup[1] for prompt, tools in self.own):
            return False
        is_same_agent = continues or any(overlap(history, marks) >= 1 / 3 for history in earlier)
        if is_same_agent:
            self.own = [*self.own, setup]
        return is_same_agent
