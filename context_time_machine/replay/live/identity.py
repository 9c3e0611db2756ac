"""Tell, as it is made, whether a request comes from the agent that a fork edits."""

import re
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.history.similarity import shape_of
from context_time_machine.providers.editing import RequestEditor
from context_time_machine.providers.family import tool_names
from context_time_machine.replay.live.following import MessageKey, continues, overlap


class SetupChecksums(NamedTuple):
    """Checksums, 0 for nothing. Being numbers, they are never masked in a record."""

    prompt: int
    # The prompt's first sentence, which stays when a summary or retrieved text is put after it.
    opening: int
    tools: int


def setup_of(dialect: RequestEditor, request: Json) -> SetupChecksums:
    system = dialect.system(request)
    prompt = shape_of("".join(part.text for part in system.parts) if system else "")
    tools = sorted(tool_names(request))
    texts = (prompt, re.split(r"[.:!?\n]", prompt.strip(), maxsplit=1)[0], " ".join(tools))
    return SetupChecksums(*(zlib.crc32(text.encode(errors="replace")) for text in texts))


@dataclass
class AgentIdentity:
    """The agent's name, and the set-ups that it and the others of that name, or of none, had in the parent.

    A name from `tm.agent` is enough alone, and comes with no set-ups.
    """

    name: str | None
    own: list[SetupChecksums]
    others: list[SetupChecksums]

    @property
    def is_named_by_user(self) -> bool:
        return self.name is not None and not self.own

    def recognises(
        self,
        name: str | None,
        setup: SetupChecksums,
        marks: list[MessageKey],
        earlier: list[list[MessageKey]],
    ) -> bool:
        """`earlier` are the histories that the agent is known to have sent."""
        if name != self.name or self.is_named_by_user:
            return name == self.name
        if setup in self.own and setup not in self.others:
            return True
        goes_on = any(continues(history, marks) for history in earlier)
        is_alike = any(each[1:] == setup[1:] for each in self.own)
        if setup in self.others:
            return is_alike and goes_on
        # New to the parent: the agent has changed a part of its set-up, or this is a side call.
        is_related = is_alike or any(
            each.prompt == setup.prompt or each.tools == setup.tools != 0 for each in self.own
        )
        if is_related and (goes_on or any(overlap(history, marks) >= 1 / 3 for history in earlier)):
            return True
        return is_alike and not any(other[1:] == setup[1:] for other in self.others)

    def to_dict(self) -> Json:
        return {"name": self.name, "own": list(map(list, self.own)), "others": list(map(list, self.others))}

    @classmethod
    def from_dict(cls, data: Json) -> "AgentIdentity":
        return cls(
            data["name"], *([SetupChecksums(*each) for each in data[name]] for name in ("own", "others"))
        )
