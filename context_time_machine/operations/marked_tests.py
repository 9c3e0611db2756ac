"""The pytest plugin's work: one test, from its set-up to its tear-down, and the fixtures that tests share."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from context_time_machine.common.errors import RerunMismatch
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.guards import LOOPBACK
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span, restart_main_branch
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.records.format.layout import CHILDREN_FOLDER, CONTEXTS_FOLDER, store_root
from context_time_machine.records.format.liveness import is_being_written
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import Patterns
from context_time_machine.records.store.child_records import descendants
from context_time_machine.records.store.freeing import free_objects
from context_time_machine.records.store.ownership import RECORD_FILES, is_record
from context_time_machine.records.store.removal import remove_record
from context_time_machine.records.workspace.copying import copy_objects
from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.replay.containment import guard
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.children.shared_run_folder import SharedRunFolder
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.keys import PLACEHOLDER, USUAL_VARIABLES, placeholder_keys
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.player.report import report_on
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.refusals import refusal
from context_time_machine.replay.settings import PlayerSettings

_TEAR_DOWN = "tear-down"

T = TypeVar("T")


@contextmanager
def _set_aside(member: T, live: list[T]) -> Iterator[None]:
    live.remove(member)
    try:
        yield
    finally:
        live.append(member)
        # A block that ended meanwhile may have taken them out.
        hooks.install()


class RecordedTest:
    """It records into the usual store. Only a test that passes replaces the record beside it."""

    def __init__(self, folder: Path, name: str, redact: Patterns, files: bool) -> None:
        self._folder = folder
        records = os.path.realpath(folder.parents[1])
        # No command, working folder or system calls, which would put this machine's paths in the repository.
        options = RecordingOptions(
            root=store_root(),
            name=name,
            redact=redact,
            command=[],
            cwd="",
            made_by="host",
            system_calls=False,
            workspace={"folder": os.getcwd(), "shown_as": ".", "own_folders": [records]} if files else None,
        )
        restart_main_branch()
        self._recording = Recording(options, active.recordings, whole_process=True)
        self._recording.open()
        hooks.install()

    def begin_body(self) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        return _set_aside(self._recording, active.recordings)

    def check(self, error: BaseException | None) -> None:
        self._recording.note(_TEAR_DOWN, "the test's body ended here")

    def finish(self, error: BaseException | None) -> None:
        self._recording.close(error)
        hooks.uninstall()
        if error is None:
            metadata = Record(self._recording.path).metadata
            children = descendants(self._recording.path, metadata)
            if metadata.gaps:
                raise OSError(f"the record in {self._recording.path} has gaps, so it was not kept")
            self._replace_record(children)

    def _replace_record(self, children: list[Path]) -> None:
        """Whatever else the user keeps in the test's folder stays."""
        folder = self._folder.resolve()
        if is_record(folder):
            remove_record(folder)
        for name in RECORD_FILES:
            if (folder / name).exists():
                raise OSError(f"{folder / name} is no part of a record, and would be replaced; move it away")
        (folder / CONTEXTS_FOLDER).mkdir(parents=True, exist_ok=True)
        for file in self._recording.path.rglob("*.json*"):
            shutil.copy(file, folder / file.relative_to(self._recording.path))
        for child in children:
            shutil.copytree(child, folder / CHILDREN_FOLDER / child.name)
        has_files = self._recording.options.workspace is not None
        for path in (*children, self._recording.path):
            if has_files:
                copy_objects(Record(path), ObjectStore.of_store(folder))
            # A child that outlives the test, such as a shared fixture's, goes on writing where it is.
            if not is_being_written(path):
                remove_record(path)
        if has_files:
            free_objects(self._recording.options.root)


class RerunTest:
    def __init__(self, folder: Path, settings: PlayerSettings, advice: str, temporary: list[str]) -> None:
        """`temporary` are the folders that pytest gives its tests to write in."""
        self._record = Record(folder)
        self._advice = advice
        self._findings = Findings()
        self._has_failed = False
        restart_main_branch()
        self._player = Rerunner(self._record, settings, self._findings)
        self._player.whole_process = True
        self._children = ChildProcesses(self._record)
        self._children.serve(self._player)
        # The servers and processes that are already there are those of shared fixtures.
        terms = guard.terms_of_a_block(self._player, temporary)
        terms = replace(terms, is_test=True, newest_process=(), older_sockets=())
        self._player.settings = self._settings = replace(settings, containment=terms.to_dict())
        self._player.start()
        self._let_fixtures_work()
        self._keys = ExitStack()
        self._keys.enter_context(placeholder_keys(self._children.key_variables))

    def begin_body(self) -> None:
        self._player.settings = self._settings

    def paused(self) -> AbstractContextManager[None]:
        return _set_aside(self._player, active.players)

    def check(self, error: BaseException | None) -> None:
        """Called when the body ends. What tear-down asks for is not missing yet."""
        self._let_fixtures_work()
        ends = [event.number for event in self._record.notes(_TEAR_DOWN)]
        calls = self._player.matcher.recorded_calls
        self._judge(error, [call.number for call in calls if ends and call.start_at > ends[0]])

    def finish(self, error: BaseException | None) -> None:
        self._player.close()
        self._keys.close()
        self._children.collect(self._findings)
        if not self._has_failed:
            self._judge(error, [])

    def _judge(self, error: BaseException | None, expected_later: list[int]) -> None:
        report = report_on(self._record, self._findings, excused=expected_later)
        # A test that fails by itself leaves steps unused, and its own failure says more.
        if report.mismatches or not (report.matched or error):
            self._has_failed = True
            raise RerunMismatch(f"{report}\n{self._advice}") from error

    def _let_fixtures_work(self) -> None:
        """They build the test's world, which may include files, and a server on this machine."""
        self._player.settings = replace(
            self._settings,
            allow_hosts=[*self._settings.allow_hosts, *LOOPBACK],
            containment=self._settings.containment | {"is_suspended": True},
        )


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
    """For the set-up or tear-down of a shared fixture, which falls to whichever test comes first or last."""
    with placeholder_keys(USUAL_VARIABLES), closing(_NoModel(fixture)) as player:
        player.start()
        yield
