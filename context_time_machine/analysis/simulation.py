"""A step's window, and its context as it would be under a limit."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import not_

from context_time_machine.analysis import eviction, models, sizes
from context_time_machine.analysis.context import Context, Simulation
from context_time_machine.analysis.context_reader import ContextReader, contexts_kept
from context_time_machine.analysis.eviction import Strategy
from context_time_machine.analysis.models import Window, Windows
from context_time_machine.errors import BadInput
from context_time_machine.records.bounded import BoundedDict
from context_time_machine.records.reader import Record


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
        self._seen: BoundedDict[int, Context] = BoundedDict(contexts_kept(record))
        self._grouping = eviction.Grouping()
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
        key = (context.model, self._record.attempts[step][0].start.fields["url"])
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
        scale, messages = (before - unlogged) / counted, context.messages
        framing = sizes.framing(context)
        weights = [scale * (message.token_count + framing) for message in messages]
        strategy = self._limits.strategy or eviction.default_strategy(context.model)
        newest = 1 + len(context.counted_reply)
        room = window.tokens - before + sum(weights)
        goes = eviction.evict(messages, self._grouping.of(messages), weights, room, strategy, newest)
        if not any(goes):
            return context
        simulation = Simulation(
            strategy=eviction.name_of(strategy),
            limit=window.tokens,
            tokens_before=before,
            total_tokens=round(before - sum(compress(weights, goes))),
            unlogged_tokens=unlogged,
            whole=messages,
            goes=bytes(goes),
        )
        kept = list(compress(context.history, map(not_, goes[len(context.preamble) :])))
        return replace(context, history=kept, provenance="simulated", simulation=simulation)

    def _first_unlogged(self, step: int) -> int:
        """At an agent's first step this is its hidden prompt alone. Later it gathers our counting errors."""
        attempts = self._record.attempts
        agent = attempts[step][0].start.fields.get("agent")
        first = next(each for each, calls in attempts.items() if calls[0].start.fields.get("agent") == agent)
        return sizes.unlogged(self._contexts.context(first), self._contexts.usage(first))
