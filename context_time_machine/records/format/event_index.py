"""Which events belong to which call and step. It holds their numbers, and never an event."""

from context_time_machine.common.jsonio import Json

# An agent, and the tool that encloses its call.
_Place = tuple[str | None, int | None]


class EventIndex:
    """A call is known by the number of the event that starts it."""

    def __init__(self) -> None:
        # By call number.
        self.calls: dict[int, int] = {}
        self.system_calls: dict[int, int] = {}
        self.tools: dict[int, int] = {}
        # By step: the SDK's attempts at it, and the later calls that fetched a background reply.
        self.attempts: dict[int, list[int]] = {}
        self.polls: dict[int, list[int]] = {}
        self.agents: dict[int, str | None] = {}
        # By start.
        self.ends: dict[int, int] = {}
        self.yields: dict[int, list[int]] = {}
        self.input_tokens: dict[int, int] = {}
        # Call numbers: a step's tools, its system calls outside them, and each tool's own.
        self.step_tools: dict[int | None, list[int]] = {}
        self.step_system_calls: dict[int | None, list[int]] = {}
        self.tool_system_calls: dict[int, list[int]] = {}
        # For each event, its step. A tool belongs to the latest reply in its own place.
        self.steps: list[int | None] = []
        self.notes: list[int] = []
        # The events that name a snapshot of the workspace.
        self.trees: list[int] = []
        self.output_tokens = 0
        self._call_steps: dict[int | None, int | None] = {}
        self._places: dict[int, _Place] = {}
        self._latest_replies: dict[_Place, int] = {}
        self._latest_step: int | None = None

    def add(self, fields: Json) -> None:
        """Raises TypeError, LookupError or AttributeError if the fields that it needs are malformed."""
        number, kind = len(self.steps) + 1, fields["type"]
        if "tree" in fields:
            self.trees.append(number)
        if kind in ("request", "tool_start", "system_call"):
            self.steps.append(self._start(number, kind, fields))
            return
        call = fields.get("call", 0)
        step = self._call_steps.get(call, self._latest_step)
        self.steps.append(step)
        if kind in ("response", "tool_end") and (start := self.calls.get(call)):
            self.ends[start] = number
            if (usage := fields.get("usage")) is not None:
                self.input_tokens[start] = _whole(usage.get("input_tokens", 0))
                self.output_tokens += _whole(usage.get("output_tokens", 0))
            if step is not None and (place := self._places.pop(call, None)):
                self._latest_replies[place] = step
        elif kind == "system_result" and (start := self.system_calls.get(call)):
            self.ends[start] = number
        elif kind == "tool_yield" and (start := self.calls.get(call)):
            self.yields.setdefault(start, []).append(number)
        elif kind == "note":
            self.notes.append(number)

    def _start(self, number: int, kind: str, fields: Json) -> int | None:
        """Returns the call's step."""
        call, agent, parent = _whole(fields["call"]), fields.get("agent"), fields.get("parent")
        step = fields.get("step", fields.get("polls")) if kind == "request" else None
        if step is not None:
            if not (agent is None or isinstance(agent, str)):
                raise TypeError
            self._latest_step, self._places[call] = _whole(step), (agent, parent)
            if "step" in fields:
                self.attempts.setdefault(step, []).append(number)
                self.agents.setdefault(step, agent)
            else:
                self.polls.setdefault(step, []).append(number)
        elif (step := self._latest_replies.get((agent, parent))) is None:
            step = self._call_steps.get(parent)
        step = self._call_steps[call] = self._latest_step if step is None else step

        if kind != "system_call":
            self.calls[call] = number
            if kind == "tool_start" and "protocol" not in fields:
                self.tools[call] = number
                self.step_tools.setdefault(step, []).append(call)
        else:
            self.system_calls[call] = number
            if parent in self.tools:
                self.tool_system_calls.setdefault(parent, []).append(call)
            else:
                self.step_system_calls.setdefault(step, []).append(call)
        return step


def _whole(value: object) -> int:
    if not isinstance(value, int):
        raise TypeError
    return value
