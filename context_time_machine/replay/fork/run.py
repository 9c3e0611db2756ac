"""One run of a fork: serve a record up to a step, then go live with edits."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput, RerunMismatch
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import real_working_folder
from context_time_machine.common.wording import safe, some_of
from context_time_machine.providers.endpoints import signing_variables
from context_time_machine.recorder.core.scope import Span, get_scope
from context_time_machine.recorder.processes.launch import note_exit_code
from context_time_machine.records.format.layout import records_folder, store_root
from context_time_machine.records.masking.redaction import Patterns, compile_patterns, spell_pattern
from context_time_machine.records.store.origin import recall_patterns
from context_time_machine.replay.callbacks import Callbacks, Confirm, Progress, polling
from context_time_machine.replay.containment.denials import describe_blocked
from context_time_machine.replay.destination import without_login
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.fork.answers import Tools
from context_time_machine.replay.fork.cautions import about_running_again
from context_time_machine.replay.fork.direct import DirectFork
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import ForkResult, result_of
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.moved_copy import working_in_a_copy
from context_time_machine.replay.launch.restart import (
    INTERRUPTED,
    Program,
    about_the_copy,
    has_command,
    require_traffic,
    restart,
)
from context_time_machine.replay.live.plan import DEFAULT_MAX_STEPS, Plan
from context_time_machine.replay.live.player import Forker
from context_time_machine.replay.live.stopping import describe_stop, ending_a_stranded_parent
from context_time_machine.replay.metering.account import CANCELLED, ENDED, Account, Caps, Stop
from context_time_machine.replay.metering.bills import Spend, spend_in
from context_time_machine.replay.metering.meter import Share
from context_time_machine.replay.options import LaunchOptions, RouteOptions
from context_time_machine.replay.player.block import PlayerSpan
from context_time_machine.replay.settings import PlayerSettings


@dataclass(frozen=True, kw_only=True)
class ForkOptions(LaunchOptions, RouteOptions):
    name: str | None = None
    intent: str | None = None
    max_steps: int = DEFAULT_MAX_STEPS
    redact: Patterns = ()
    direct: bool = False
    tools: Tools = None

    def is_direct(self, session: Session) -> bool:
        """If that is asked for, or if there is no command to start."""
        is_asked = self.direct or self.tools is not None or self.provider
        if not is_asked and (self.command or has_command(session.record.metadata)):
            return False
        if self.command or self.setup or self.current:
            raise BadInput(
                "a direct fork runs no command",
                hint="leave out CMD, --setup CMD and --current PATH, or give CMD without --direct",
            )
        return True


class SampleTerms(NamedTuple):
    """For a fork that is one sample of a comparison, which has given its warnings already."""

    label: Json
    account: Account
    verify: str | None
    stays_guarded: bool = False


class ForkRun:
    """Either `prepare` and then `start` it, or call the agent inside `begin_block`'s span."""

    def __init__(self, draft: Draft, options: ForkOptions, sample: SampleTerms | None = None) -> None:
        if type(options.max_steps) is not int or options.max_steps < 1:
            raise BadInput(f"--max-steps must be 1 or more, not {options.max_steps!r}")
        options.destination.check()
        self.draft, self.options, self._sample = draft, options, sample
        # The new record's folder, from when a block begins, and the result, once anything has run for real.
        self.path: Path | None = None
        self.result: ForkResult | None = None
        # The limit that ended it, and where its calls were counted.
        self.stop: Stop | None = None
        self.share: Share | None = None
        self._record = draft.session.record
        self._settings = replace(
            options.player_settings(), stays_guarded=bool(sample and sample.stays_guarded)
        )
        self._plan = Plan(
            step=draft.point.step,
            root=str(store_root(options.dir)),
            name=options.name,
            intent=options.intent,
            redact=list(map(spell_pattern, compile_patterns(options.redact))),
            edits=[edit.to_dict() for edit in draft.edits],
            overlay=draft.overlay() | ({"has_moved": True} if options.base_url else {}),
            destination=options.destination,
            sample=sample.label if sample else None,
        )
        self._spend, self._callbacks = Spend(), Callbacks()
        self.cautions = draft.check()
        if recall_patterns(self._record.metadata) is None and not self._plan.redact:
            self.cautions.append(
                "The parent was masked with patterns that this user lacks; --redact gives them."
            )

    def prepare(self, confirm: Confirm | None) -> Self:
        """Raises all that can be known before spending, and completes the `cautions`."""
        options = self.options
        self._way: DirectFork | Program
        if options.is_direct(self.draft.session):
            self._way = DirectFork(self.draft, options, options.tools, confirm)
            self.cautions += self._way.notes
            return self
        self.cautions += self._before_agent_code()
        self._way = Program.find(self._record, options, confirm, may_hold_masks=options.allow_masks)
        if not self._sample:
            self.cautions += about_the_copy(self._record, self._way, self._plan.step)
        return self

    @property
    def description(self) -> str:
        if isinstance(self._way, Program):
            return f"{self.effects} {self._way.describe(self._record.metadata)}"
        target = self._way.target
        server = "the demo's scripted model" if target.is_stand_in else without_login(target.base_url)
        sends = f"Sends the step's request to {server}, with none of the agent's code."
        return f"{sends} {self.effects}" if self._way.runs_tools else sends

    @property
    def effects(self) -> str:
        where = "the workspace itself" if self._settings.in_place else "a private copy of the workspace"
        return (
            f"From step {self._plan.step} on, tools run for real in {where}. "
            "They may use the network, and write elsewhere."
        )

    def start(self, callbacks: Callbacks) -> ForkResult:
        callbacks.raise_if_cancelled()
        self._begin(callbacks, runs_agent=isinstance(self._way, Program))
        return self._restart(self._way) if isinstance(self._way, Program) else self._go_direct(self._way)

    def begin_block(self, callbacks: Callbacks) -> Span:
        self.cautions += self._before_agent_code()
        self._begin(callbacks, runs_agent=True)
        findings, children = Findings(), ChildProcesses(self._record)
        # An agent with no children is spared the watcher's thread. Only the main thread gets signals.
        is_watched = threading.current_thread() is threading.main_thread() and children.has_children
        with ExitStack() as stack:
            plan = stack.enter_context(self._counted(is_watched=is_watched))
            start = {"made_by": "host", "cwd": real_working_folder()}
            plan, settings = self._move_in(stack, plan, findings)
            player = Forker(self._record, settings, findings, plan, start)
            counting = stack.pop_all()
        self.path = player.run.path
        children.serve(player)
        return PlayerSpan(player, get_scope(), partial(self._end_block, findings, children, counting))

    def _begin(self, callbacks: Callbacks, *, runs_agent: bool) -> None:
        self._callbacks = callbacks
        warnings = [f"warning: {safe(caution)}" for caution in self.cautions]
        for notice in () if self._sample else [*[self.effects] * runs_agent, *warnings]:
            callbacks.notice(notice)

    @contextmanager
    def _counted(self, *, is_watched: bool = False) -> Iterator[Plan]:
        """The plan of one run, with a share in an account."""
        with ExitStack() as stack:
            account = (
                self._sample.account if self._sample else stack.enter_context(closing(Account.create(Caps())))
            )
            self.share = share = Share.new(account, self.options.max_steps)
            plan = replace(self._plan, share=share, announce_to=str(account.folder / f"{share.fork}.id"))
            if is_watched:
                stack.enter_context(ending_a_stranded_parent(account, share.fork))
            if self._callbacks.progress or self._callbacks.is_cancelled:
                stack.enter_context(polling(self._watcher(account, share, Path(plan.announce_to or ""))))
            try:
                yield plan
            finally:
                if self._callbacks.cancelled:
                    account.stop(share.fork, CANCELLED)
                self.stop = account.read().stop_of(share.fork)
                account.stop(share.fork, ENDED)
                self._spend = spend_in(account, share.fork, is_priced=False)

    def _watcher(self, account: Account, share: Share, announced: Path) -> Callable[[], None]:
        callbacks, told = self._callbacks, Progress(0, None)

        def watch() -> None:
            nonlocal told
            # This also holds for child processes, and for an agent that ignores its interruption.
            if not account.read().stop_of(share.fork) and callbacks.cancelled:
                account.stop(share.fork, CANCELLED)
            if callbacks.progress:
                with suppress(FileNotFoundError):
                    now = Progress(len(account.calls), None, record=announced.read_text() or None)
                    if now != told:
                        callbacks.progress(told := now)

        return watch

    def _restart(self, program: Program) -> ForkResult:
        verify = self._sample.verify if self._sample else None
        with self._counted(is_watched=True) as plan:
            findings, exit_code = restart(
                self._record, program, self._settings, self._callbacks, plan, verify
            )
        if findings.began:
            folder = self._folder_of(findings)
            if not findings.went_live:
                shutil.rmtree(folder, ignore_errors=True)
            elif not findings.ended and not findings.stopped:
                note_exit_code(folder, exit_code)
        if exit_code == INTERRUPTED and not findings.went_live and not self._callbacks.cancelled:
            raise KeyboardInterrupt
        return self._conclude(findings, f"the program ended with exit status {exit_code}")

    def _go_direct(self, direct: DirectFork) -> ForkResult:
        findings = Findings()
        try:
            with self._counted() as plan, ExitStack() as stack:
                if direct.runs_tools:
                    plan, _ = self._move_in(stack, plan, findings, is_direct=True)
                direct.run(plan, findings, self._callbacks)
        except BaseException:
            if findings.went_live:
                self._keep(findings)
            raise
        return self._conclude(findings, "it was stopped")

    def _move_in(
        self, stack: ExitStack, plan: Plan, findings: Findings, *, is_direct: bool = False
    ) -> tuple[Plan, PlayerSettings]:
        workspace = stack.enter_context(
            working_in_a_copy(self._record, plan.step, self._settings, plan.root, is_direct=is_direct)
        )
        for note in workspace.notes:
            findings.notes.add(note)
        return replace(plan, workspace=workspace.snapshots), workspace.settings(self._settings)

    def _end_block(
        self, findings: Findings, children: ChildProcesses, counting: ExitStack, error: BaseException | None
    ) -> None:
        counting.close()
        children.collect(findings, is_whole=False)
        is_agents_own = error is not None and not findings.mismatches
        if findings.went_live or not is_agents_own:
            self._conclude(findings, "the block ended")

    def _before_agent_code(self) -> list[str]:
        request = self.draft.point.recorded_call.start
        require_traffic(self._record)
        if self._plan.edits and signing_variables(request.url) and request.key_env is None:
            raise BadInput(
                "AWS signs a request before a fork can edit it",
                hint="pass --direct with --provider NAME and --model NAME",
            )
        if self._plan.overlay["has_moved"] and not self._plan.destination.base_url:
            self._plan = replace(self._plan, destination=self._plan.destination.as_before(request))
        terms = {"allow_effects": self._settings.allow_effects, "in_place": self._settings.in_place}
        return list(about_running_again(self.draft.session, self.draft.point, **terms))

    def _folder_of(self, findings: Findings) -> Path:
        """Only the id is passed on, since a program in a private copy may see the store at another path."""
        assert findings.began.value is not None
        return records_folder(Path(self._plan.root)) / findings.began.value

    def _keep(self, findings: Findings) -> ForkResult:
        if self.stop:
            findings.stopped.add(describe_stop(self.stop))
        is_cancelled = self.stop is not None and self.stop.cause == CANCELLED.cause
        self.result = result_of(
            self.draft.session,
            self._plan.step,
            self._folder_of(findings),
            findings,
            self.cautions,
            self._spend,
            is_cancelled,
        )
        self.path = self.result.path
        return self.result

    def _conclude(self, findings: Findings, ending: str) -> ForkResult:
        self.path = None
        result = self._keep(findings) if findings.went_live else None
        if result is None:
            self._callbacks.raise_if_cancelled()
        for mismatch in findings.mismatches:
            if mismatch["kind"] in ("refused", "mask"):
                raise findings.as_error(mismatch, f" (the fork so far is {result.id})" if result else "")
        inside = [
            found["message"] for found in findings.mismatches if found["kind"] != "outside" or not result
        ]
        if result is not None and not inside:
            return result
        spent = f"what ran for real is in {result.id}" if result else self._what_ran(findings)
        headline = f"The fork did not reach step {self._plan.step} as the record did, and {spent}"
        blocked = describe_blocked(list(findings.blocked)[:3])
        blocked += ["--allow-effects lets such effects happen."] if blocked else []
        lines = [f"{headline}.", *inside[:3]] if inside else [f"{headline}: {ending} first."]
        key = self.draft.point.recorded_call.start.key_env
        if key and not inside and key not in os.environ and not self._plan.destination.api_key_env:
            lines.append(f"{key} is not set. Unlike a rerun, a fork calls the model, so it needs a key.")
        raise RerunMismatch("\n".join([*lines, *blocked]))

    def _what_ran(self, findings: Findings) -> str:
        """In a fork that never went live."""
        used = set(findings.used)
        starts = (run.start for run in self._record.tool_runs())
        if live := sorted({start.name for start in starts if start.live and start.call in used}):
            return f"no model was called, though these live tools ran: {some_of(live)}"
        if self._settings.allow_effects or self._settings.in_place:
            return "no model was called, though the agent's code ran and may have had effects"
        return "nothing ran for real"
