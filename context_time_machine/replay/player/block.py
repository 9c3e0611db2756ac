"""The stretch of the agent's code that a player answers."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from context_time_machine.recorder.blocks import Block, is_clean_exit
from context_time_machine.recorder.core.callers import Branch
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.refusals import Stopped

T = TypeVar("T")


class PlayerBlock(Block[T]):
    """Stopping the agent ends the block, and not the program around it."""

    # Code that went on without its player would be live.
    _is_guarded = False

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> Any:
        super().__exit__(kind, error, traceback)
        return _is_our_stop(error)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any
    ) -> Any:
        return self.__exit__(kind, error, traceback)


def _is_our_stop(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_our_stop, error.exceptions))
    return isinstance(error, Stopped)


class PlayerSpan(Span):
    """Starts the player, and closes it at the end. `conclude` may raise in place of the agent's exception."""

    def __init__(
        self, player: Rerunner, outer: Scope, conclude: Callable[[BaseException | None], None]
    ) -> None:
        super().__init__(
            Scope(None, outer.agent, None, outer.tie, player, Branch(player.record.metadata.branch))
        )
        self._player = player
        self._conclude = conclude
        self._pid = os.getpid()
        player.start()

    def returned(self, value: object) -> None:
        self._end(None)

    def raised(self, error: BaseException) -> None:
        self._end(None if is_clean_exit(error) else error)

    def _end(self, error: BaseException | None) -> None:
        # A forked child may leave the block too.
        if os.getpid() == self._pid:
            self._player.close(error)
            self._conclude(error)
