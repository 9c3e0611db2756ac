"""A tool during a rerun: frozen, or run for real and compared with the record."""

from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from context_time_machine.recorder.scope import Scope
from context_time_machine.recorder.spans import Kind, Span
from context_time_machine.recorder.tools import ToolCall
from context_time_machine.records import jsonio
from context_time_machine.records.events import Event
from context_time_machine.records.jsonio import Json
from context_time_machine.records.value_decoder import describe_exception
from context_time_machine.records.value_encoder import describe_error
from context_time_machine.replay.playback.asks import comparable, comparable_value
from context_time_machine.replay.playback.delivery import Delivery
from context_time_machine.replay.playback.mask_writes import writer_of_result
from context_time_machine.replay.playback.mismatch import problem
from context_time_machine.replay.playback.values import Unfaithful, ValueBuilder

Function = Callable[..., Any]


class FrozenRun(Span):
    def __init__(self, scope: Scope, delivery: Delivery, call: ToolCall) -> None:
        super().__init__(scope)
        self._delivery = delivery
        self._cue = delivery.cue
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
            self._cue.end.get("returns", kind) if kind == "function" else kind, self._call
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
        for event in self._cue.call.yields:
            yield self._recorded(event, "value")
        return self._call()

    async def _generate_async(self) -> AsyncGenerator[Any, Any]:
        for event in self._cue.call.yields:
            yield self._recorded(event, "value")
        await self._await()

    def _ending(self) -> Any:
        end = self._cue.call.end
        if end is None or self._cue.outcome == "partial":
            raise self._delivery.read_too_far()
        if "error" not in end.fields:
            return self._restored(self._recorded(end, "result"))
        error = self._build(end.fields["error"].get("value"))
        if not isinstance(error, BaseException):
            raise self._refuse(Unfaithful("its exception is missing from the record; record again"))
        raise error

    def _recorded(self, event: Event, name: str) -> Any:
        with self._delivery.stage.refuse.on_damage():
            return self._build(self._delivery.stage.answers.value(event, name))

    def _build(self, encoded: Any) -> Any:
        stage = self._delivery.stage
        revealed = stage.vault.reveal_value(encoded)
        if stage.vault.has_handed_on_masks:
            self._delivery.refuse_masks(
                jsonio.dumps(revealed), lambda: writer_of_result(stage.record, self._cue)
            )
        if type(revealed) is str:
            return revealed
        try:
            return ValueBuilder(self._function, self._refuse).decode(revealed)
        except Unfaithful as reason:
            raise self._refuse(reason) from None

    def _refuse(self, reason: Unfaithful) -> BaseException:
        text = f"The result of {self._cue.label} cannot be rebuilt: {reason}."
        return self._delivery.stage.refuse(problem("value", text, self._cue))


class LiveRun(Span):
    """`prepare` wraps the tool's function. `report` is given what was recorded and what happened now."""

    def __init__(
        self,
        scope: Scope,
        delivery: Delivery,
        prepare: Callable[[Function], Function],
        report: Callable[[Json, Json], None],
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
        order, cue = self._delivery.stage.order, self._delivery.cue

        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            order.wait(cue)
            return result

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            result = await function(*args, **kwargs)
            await order.wait_async(cue)
            return result

        if kind == "coroutine":
            return call_async
        return call if kind == "function" and "returns" not in cue.end else function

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
        record, call = self._delivery.stage.record, self._delivery.cue.call
        if call.end is None:
            return
        recorded: Json = {"yielded": [comparable(record.value(event, "value")) for event in call.yields]}
        if "error" in call.end.fields:
            recorded["error"] = describe_exception(call.end.fields["error"])
        elif "result" in call.end.fields:
            recorded["result"] = comparable(record.value(call.end, "result"))
        self._report(recorded, {"yielded": self._yielded, **ending})
