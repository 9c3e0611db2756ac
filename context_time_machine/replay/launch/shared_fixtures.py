"""The set-up or tear-down of a shared pytest fixture, which falls to whichever test comes first or last."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from context_time_machine.recorder.core.recording import Run
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.replay.launch.children.shared_run_folder import SharedRunFolder
from context_time_machine.replay.player.findings import Findings
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.keys import PLACEHOLDER, USUAL_VARIABLES, placeholder_keys
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.player.refusals import refusal
from context_time_machine.replay.player.settings import PlayerSettings


class _NoModel(BasePlayer):
    """It has no record. It refuses model calls, and lets everything else run."""

    whole_process = True

    def __init__(self, fixture: str) -> None:
        super().__init__(PlayerSettings(allow_effects=True), Findings())
        self._fixture = fixture
        link = SharedRunFolder("").link(asdict(self.settings), is_for_real=False)
        self.link = lambda scope: link | {"stand_ins": dict.fromkeys(USUAL_VARIABLES, PLACEHOLDER)}

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        raise refusal(
            f"A model call was refused: a marked test uses the fixture {self._fixture!r}, and no record "
            "covers it here. Give the fixture function scope, or make the call in the test, and record again."
        )

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> None:
        return None

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        # The block may stay open around the tests, which are not this player's.
        return Span(scope._replace(player=None)), Run("", Path(os.devnull))


@contextmanager
def without_a_model(fixture: str) -> Iterator[None]:
    with placeholder_keys(USUAL_VARIABLES), closing(_NoModel(fixture)) as player:
        player.start()
        yield
