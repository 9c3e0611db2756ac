"""Import the user's tools or check without starting an agent that lives in the same file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.refusals import Stopped
from context_time_machine.replay.settings import PlayerSettings


class _ImportGuard(BasePlayer):
    """Stops the import at its first call to a model, and lets everything else run."""

    def __init__(self) -> None:
        super().__init__(PlayerSettings(allow_effects=True), Findings())
        self.has_stopped = False

    def start(self) -> None:
        """It is not among the live players, which would take other threads' calls too."""
        self._install_hooks()

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        if request.begins_a_step:
            self._stop_the_import()
        return Route(request.adapter, request)

    def admit_unrecordable_call(self, calls: str, scope: Scope) -> Recording | None:
        self._stop_the_import()
        return None

    def cannot_intercept(self, problem_text: str) -> None:
        """Nothing is being served, so the import can go on."""

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> None:
        return None

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        return Span(scope), Run("", Path(os.devnull))

    def _stop_the_import(self) -> None:
        # A thread that the module started keeps this scope, and may later work for its tools.
        if not self.closed:
            self.has_stopped = True
            raise Stopped


@contextmanager
def importing_without_a_model(name: str) -> Iterator[None]:
    """A call made here would be paid for, outside every cap and record, and its tools would run for real."""
    guard = _ImportGuard()
    guard.start()
    try:
        with Span(Scope(player=guard)):
            yield
    finally:
        guard.close()
        if guard.has_stopped:
            raise BadInput(
                f"{name} calls a model when it is imported, and was stopped there; put the code that "
                'starts the agent under `if __name__ == "__main__":`'
            ) from None
