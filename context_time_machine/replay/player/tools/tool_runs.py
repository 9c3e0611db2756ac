"""A tool during a rerun: frozen, entered, or run for real and compared with the record."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from functools import partial
from typing import Any

from context_time_machine.common.errors import RerunMismatch
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.origin import runs_agents_code
from context_time_machine.recorder.core.scope import Kind, Scope, Span
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.records.format.event_types import Event
from context_time_machine.records.format.reader import ValueField
from context_time_machine.records.values.decoder import describe_exception
from context_time_machine.records.values.encoder import describe_error
from context_time_machine.replay.containment.guard import WithTheNetwork
from context_time_machine.replay.findings import problem
from context_time_machine.replay.player.delivery import Delivery
from context_time_machine.replay.player.matching.comparable import comparable, comparable_value
from context_time_machine.replay.player.recorded_calls import RecordedTool
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from context_time_machine.replay.player.tools.values import Unfaithful, ValueBuilder
from context_time_machine.replay.refusals import Stopped

runs_agents_code(__name__)


Function = Callable[..., Any]


class FrozenRun(Span):
    def __init__(self, scope: Scope, delivery: Delivery[RecordedTool], call: ToolInvocation) -> None:
        super().__init__(scope)
        self._delivery = delivery
        self._recorded_call = delivery.recorded_call
        self._function = call.function
        self._restored = call.restored

    def body(self, function: Function, kind: Kind) -> Function:
        stand_ins: dict[str, Function] = {
            "function": self._call,
            "coroutine": self._await,
            "generator": self._generate,
            "async generator": self._generate_async,
        }
        stand_in = stand_ins.get(
            (self._recorded_call.returns or kind) if kind == "function" else kind, self._call
        )
        return lambda *args, **kwargs: stand_in()

    def returned(self, value: Any) -> None:
        self._delivery.finish()

    def raised(self, error: BaseException) -> None:
        self._delivery.finish()

    def _call(self) -> Any:
        self._delivery.wait()
        return self._ending()

    async def _await(self) -> Any:
        await self._delivery.wait_async()
        return self._ending()

    def _generate(self) -> Generator[Any, Any, Any]:
        for event in self._recorded_call.call.yields:
            yield self._recorded(event, "value")
        return self._call()

    async def _generate_async(self) -> AsyncGenerator[Any, Any]:
        for event in self._recorded_call.call.yields:
            yield self._recorded(event, "value")
        await self._await()

    def _ending(self) -> Any:
        end = self._recorded_call.call.end
        if end is None or self._recorded_call.outcome == "partial":
            raise self._delivery.read_too_far()
        if end.error is None:
            return self._restored(self._recorded(end, "result"))
        error = self._build(end.error.get("value"))
        if not isinstance(error, BaseException):
            raise self._refuse(Unfaithful("its exception is missing from the record; record again"))
        raise error

    def can_be_rebuilt(self) -> bool:
        end, state = self._recorded_call.call.end, self._delivery.state
        if end is None or self._recorded_call.outcome not in ("complete", "error"):
            return True
        with state.refuse.on_damage():
            encoded = state.record.value(end, "result") if end.error is None else end.error.get("value")
        if type(encoded) is str:
            return True
        try:
            builder = ValueBuilder(self._function, self._refuse)
            builder.decode(state.known_secrets.reveal_value(encoded))
        except Unfaithful:
            return False
        # The agent seldom looks inside an exception, and its failed call is better not made again.
        return end.error is not None or not builder.has_left_out

    def _recorded(self, event: Event, name: ValueField) -> Any:
        with self._delivery.state.refuse.on_damage():
            return self._build(self._delivery.state.record.value(event, name))

    def _build(self, encoded: Any) -> Any:
        revealed = self._delivery.revealed(encoded)
        if type(revealed) is str:
            return revealed
        try:
            return ValueBuilder(self._function, self._refuse).decode(revealed)
        except Unfaithful as reason:
            raise self._refuse(reason) from None

    def _refuse(self, reason: Unfaithful) -> BaseException:
        text = f"The result of {self._recorded_call.label} cannot be rebuilt: {reason}."
        return self._delivery.state.refuse(problem("value", text, self._recorded_call.near_step))


def with_secrets_revealed(known_secrets: KnownSecrets, function: Function) -> Function:
    return lambda *args, **kwargs: function(
        *known_secrets.reveal_value(args), **known_secrets.reveal_value(kwargs)
    )


class LiveRun(WithTheNetwork):
    """`prepare` wraps the tool's function. `report` is given what was recorded and what happened now."""

    _is_live_tool = True

    def __init__(
        self,
        scope: Scope,
        delivery: Delivery[RecordedTool],
        prepare: Callable[[Function], Function],
        report: Callable[[Json, Json], object],
        kept: Callable[[Any], Any],
    ) -> None:
        super().__init__(scope)
        self._delivery = delivery
        self._prepare = prepare
        self._report = report
        self._kept = kept
        self._yielded: list[Any] = []

    def body(self, function: Function, kind: Kind) -> Function:
        function = self._prepare(function)
        order, recorded_call = self._delivery.state.order, self._delivery.recorded_call

        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            order.wait(recorded_call)
            return result

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            result = await function(*args, **kwargs)
            await order.wait_async(recorded_call)
            return result

        if kind == "coroutine":
            return call_async
        return call if kind == "function" and not recorded_call.returns else function

    def yielded(self, value: Any) -> None:
        self._yielded.append(comparable_value(value))

    def returned(self, value: Any) -> None:
        self._end({"result": comparable_value(self._kept(value))})

    def raised(self, error: BaseException) -> None:
        self._end(
            {} if isinstance(error, GeneratorExit) else {"error": describe_exception(describe_error(error))}
        )

    def _end(self, ending: Json) -> None:
        self._delivery.finish()
        record, call = self._delivery.state.record, self._delivery.recorded_call.call
        if call.end is not None:
            yielded = [comparable(record.value(event, "value")) for event in call.yields]
            recorded = {"yielded": yielded, **_recorded_ending(self._delivery)}
            self._report(recorded, {"yielded": self._yielded, **ending})


def _recorded_ending(delivery: Delivery[RecordedTool]) -> Json:
    end = delivery.recorded_call.call.end
    if end and end.error is not None:
        return {"error": describe_exception(end.error)}
    return (
        {"result": comparable(delivery.state.record.value(end, "result"))} if end and end.has_result else {}
    )


class EnteredRun(FrozenRun):
    """Its code runs, and then it ends as it did. `report` says whether it would have done so by itself.

    With no `report`, it ends as it does now.
    """

    def __init__(
        self,
        scope: Scope,
        delivery: Delivery[RecordedTool],
        call: ToolInvocation,
        report: Callable[[Json, Json], bool] | None,
    ) -> None:
        super().__init__(scope, delivery, call)
        self._report = report
        self._kept = call.kept

    def body(self, function: Function, kind: Kind) -> Function:
        bodies: dict[str, Function] = {
            "coroutine": self._enter_async,
            "generator": self._enter_generator,
            "async generator": self._enter_async_generator,
        }
        recorded_kind = (self._recorded_call.returns or kind) if kind == "function" else kind
        return partial(bodies.get(recorded_kind, self._enter), function)

    def _enter(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = function(*args, **kwargs)
        except (RerunMismatch, Stopped):
            raise
        except (Exception, SystemExit) as error:
            self._delivery.wait()
            if self._stands(error, is_error=True):
                raise
        else:
            self._delivery.wait()
            if self._stands(result):
                return result
        return self._ending()

    async def _enter_async(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = await function(*args, **kwargs)
        except (RerunMismatch, Stopped):
            raise
        except (Exception, SystemExit) as error:
            await self._delivery.wait_async()
            if self._stands(error, is_error=True):
                raise
        else:
            await self._delivery.wait_async()
            if self._stands(result):
                return result
        return self._ending()

    def _enter_generator(self, function: Function, /, *args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        """What it yields is its own, since its consumer's calls come between those that it makes."""
        result = yield from function(*args, **kwargs)
        self._delivery.wait()
        return result

    async def _enter_async_generator(
        self, function: Function, /, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[Any, Any]:
        async with aclosing(function(*args, **kwargs)) as values:
            async for value in values:
                yield value
        await self._delivery.wait_async()

    def _stands(self, outcome: Any, *, is_error: bool = False) -> bool:
        """Its own outcome is the better one if it is alike, since the agent may hold the same objects."""
        if self._report is None:
            return True
        if is_error:
            actual = {"error": describe_exception(describe_error(outcome, with_traceback=False))}
        else:
            actual = {"result": comparable_value(self._kept(outcome))}
        return self._report(_recorded_ending(self._delivery), actual) or not self.can_be_rebuilt()
