"""A step's window, and its context as it would be under a limit."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property

from context_time_machine.analysis.contexts import eviction, sizes
from context_time_machine.analysis.contexts.context import Context, Simulation
from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.contexts.token_sums import tokens_in
from context_time_machine.analysis.contexts.units import Units
from context_time_machine.analysis.session.context_reader import ContextReader
from context_time_machine.analysis.tokens import models
from context_time_machine.analysis.tokens.models import Window, Windows
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import BadInput
from context_time_machine.history.shared_list import SharedList
from context_time_machine.records.format.reader import Record

# A simulated context may list thousands of positions, and is quick to make again.
_SEEN_KEPT, _HISTORIES_KEPT = 128, 32


@dataclass(frozen=True, slots=True)
class Limits:
    """A `limit` or a `strategy` asks for a simulation. `window` only corrects what is known of the model."""

    limit: int | None = None
    strategy: Strategy | None = None
    window: Windows = None

    @classmethod
    def checked(cls, limit: int | None, strategy: Strategy | None, window: Windows) -> "Limits":
        if limit is not None and type(limit) is not int:
            raise BadInput(f"the limit must be a number of tokens, not {limit!r}")
        models.check_tokens(limit, "limit")
        models.check_tokens(window, "window")
        return cls(limit, None if strategy is None else eviction.checked(strategy), window)

    @property
    def simulates(self) -> bool:
        return self.limit is not None or self.strategy is not None

    def over(self, base: "Limits") -> "Limits":
        return Limits(self.limit or base.limit, self.strategy or base.strategy, self.window or base.window)


class Simulator:
    def __init__(self, record: Record, contexts: ContextReader, limits: Limits) -> None:
        self._record = record
        self._contexts = contexts
        self._limits = limits
        self._seen: BoundedDict[int, Context] = BoundedDict(_SEEN_KEPT)
        # By how the history opens. They are moved from step to step, so one thread uses them at a time.
        self._units: BoundedDict[tuple[object, ...], Units] = BoundedDict(_HISTORIES_KEPT)
        self._evicting = threading.RLock()
        self._hidden_prompts: dict[str | None, int] = {}
        self._windows: dict[tuple[str | None, str], Window] = {}

    def seen(self, step: int) -> Context:
        """A recorded context is the truth, and changes only if the user asks what a limit would do."""
        context = self._contexts.context(step)
        if not self._limits.simulates and not (context.log and context.log.only_grows):
            return context
        return self._seen.get(step) or self._seen.put(step, self._fitted(step, context))

    def window(self, step: int) -> Window:
        context = self._contexts.context(step)
        if given := self._limits.limit or models.for_model(self._limits.window, context.model):
            return Window(given, "given")
        if context.log and context.log.window:
            return Window(context.log.window, "logged")
        key = (context.model, self._record.request_event(step).url)
        if key not in self._windows:
            self._windows[key] = self._listed_window(step, *key)
        return self._windows[key]

    def _listed_window(self, step: int, model: str | None, url: str) -> Window:
        listed = models.listed_window(self._contexts.listed_model(step), url)
        window = Window(listed, "genai-prices") if listed else Window(models.ASSUMED_WINDOW, "assumed")
        # A provider that answered a larger request has a larger window than the list knows of.
        larger = (
            tokens
            for tokens, other in self._reported
            if tokens > window.tokens and self._contexts.context(other).model == model
        )
        return Window(tokens, "assumed") if (tokens := next(larger, 0)) else window

    @cached_property
    def _reported(self) -> list[tuple[int, int]]:
        """Each step's input tokens and its number, largest first."""
        return sorted(((tokens, step) for step, tokens in self._record.reported_tokens.items()), reverse=True)

    def _fitted(self, step: int, context: Context) -> Context:
        window = self.window(step)
        if window.source == "assumed" and not self._limits.simulates:
            return context
        usage = self._contexts.usage(step)
        if not self._limits.simulates and usage and usage.input_tokens:
            return context
        counted = sizes.counted(context)
        before = max(sizes.measure(context, usage).total, counted)
        if before <= window.tokens or not counted:
            return context
        if unlogged := sizes.unlogged(context, usage):
            unlogged = min(unlogged, self._first_unlogged(step))
        # The provider's count is spread over the messages, since its tokenizer is seldom ours.
        scale, messages = (before - unlogged) / counted, context.shared_list
        framing = sizes.framing(context)
        strategy = self._limits.strategy or eviction.default_strategy(context.model)
        with self._evicting:
            units = self._units_of(messages, framing)
            room = units.sums[-1] - (before - window.tokens) / scale
            spared, stays_from = eviction.evict(
                messages, units, room, strategy, 1 + len(context.counted_reply)
            )
        kept = messages.selected(spared) + messages[stays_from:]
        if len(kept) == len(messages):
            return context
        freed = tokens_in(messages) - tokens_in(kept) + framing * (len(messages) - len(kept))
        simulation = Simulation(
            strategy=eviction.name_of(strategy),
            limit=window.tokens,
            tokens_before=before,
            total_tokens=round(before - scale * freed),
            unlogged_tokens=unlogged,
            whole=messages,
            spared=spared,
            stays_from=stays_from,
        )
        history = kept[len(context.preamble) :]
        return replace(context, history=history, provenance="simulated", simulation=simulation)

    def _units_of(self, messages: SharedList[Message], framing: int) -> Units:
        opening = (framing, *messages[:2])
        units = self._units.get(opening)
        units = self._units.put(opening, units if units and units.serves(messages) else Units(framing))
        units.move_to(messages)
        return units

    def _first_unlogged(self, step: int) -> int:
        """At an agent's first step this is its hidden prompt alone. Later it gathers our counting errors."""
        agents = self._record.numbers.agents
        agent = agents[step]
        if agent not in self._hidden_prompts:
            first = next(other for other in agents if agents[other] == agent)
            unlogged = sizes.unlogged(self._contexts.context(first), self._contexts.usage(first))
            self._hidden_prompts[agent] = unlogged
        return self._hidden_prompts[agent]
