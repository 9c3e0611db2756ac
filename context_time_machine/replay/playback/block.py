"""The stretch of the agent's code that a player answers."""

from collections.abc import Callable

from context_time_machine.recorder.blocks import is_clean_exit
from context_time_machine.recorder.scope import Scope
from context_time_machine.recorder.spans import Span
from context_time_machine.replay.playback.player import Rerunner


class PlayerSpan(Span):
    """Starts the player, and closes it at the end. `conclude` may raise in place of the agent's exception."""

    def __init__(
        self, player: Rerunner, outer: Scope, conclude: Callable[[BaseException | None], None]
    ) -> None:
        super().__init__(Scope(None, outer.agent, None, outer.tie, player))
        self._player = player
        self._conclude = conclude
        player.start()

    def returned(self, value: object) -> None:
        self._end(None)

    def raised(self, error: BaseException) -> None:
        self._end(None if is_clean_exit(error) else error)

    def _end(self, error: BaseException | None) -> None:
        self._player.close(error)
        self._conclude(error)
