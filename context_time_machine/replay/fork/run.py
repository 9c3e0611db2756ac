"""`tm.fork`: serve a record up to a step, then go live with edits."""

import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.common import command_lines
from context_time_machine.common.errors import BadInput, RerunMismatch
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import real_working_folder
from context_time_machine.common.wording import safe, some_of
from context_time_machine.history import edits
from context_time_machine.providers.endpoints import signing_variables
from context_time_machine.recorder.core.scope import Span, get_scope
from context_time_machine.recorder.notices import notify
from context_time_machine.recorder.processes.launch import note_exit_code
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.records.masking.redaction import Patterns, compile_patterns, spell_pattern
from context_time_machine.records.store.catalog import Reference
from context_time_machine.records.store.origin import recall_patterns
from context_time_machine.replay.containment.wording import describe_blocked
from context_time_machine.replay.fork.answers import Ask, Tools
from context_time_machine.replay.fork.cautions import about_running_again
from context_time_machine.replay.fork.direct import Direct, DirectFork
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.report import ForkReport, report_on
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.in_this_process import working_in_a_copy
from context_time_machine.replay.launch.restart import (
    INTERRUPTED,
    Command,
    Confirm,
    Paths,
    Restart,
    check_restart,
    has_command,
    require_traffic,
    restart,
    without_asking,
)
from context_time_machine.replay.live.destination import Destination, without_login
from context_time_machine.replay.live.plan import DEFAULT_MAX_STEPS, Plan
from context_time_machine.replay.live.player import Forker
from context_time_machine.replay.live.stopping import describe_stop, ending_a_stranded_parent
from context_time_machine.replay.metering.account import ENDED, Account, Caps, Stop
from context_time_machine.replay.metering.bills import Spend, spend_in
from context_time_machine.replay.metering.meter import Share
from context_time_machine.replay.player.block import PlayerBlock, PlayerSpan
from context_time_machine.replay.player.findings import Findings
from context_time_machine.replay.player.matching.ignore import Rules
from context_time_machine.replay.player.player import PlayerSettings

How = Direct | Restart


@dataclass(frozen=True, kw_only=True)
class ForkOptions:
    name: str | None = None
    intent: str | None = None
    max_steps: int = DEFAULT_MAX_STEPS
    destination: Destination = field(default_factory=Destination)
    ignore: Rules = ()
    allow_masks: bool = False
    allow_effects: bool = False
    in_place: bool = False
    redact: Patterns = ()
    directory: Directory = None
    # For a fork that is one sample of a comparison.
    sample: Json | None = None
    account: Account | None = None
    announce_to: str | None = None


def way_to_run(
    session: Session,
    command: Command,
    setup: str | None,
    direct: bool,
    tools: Tools,
    provider: str | None,
    confirm: Confirm | None,
    current: Sequence[str] = (),
) -> How:
    """Directly if that is asked for, or if there is no command to start."""
    if not (direct or tools or provider) and (command or has_command(session.index.record.metadata)):
        return Restart(command=command, setup=setup, current=current, confirm=confirm)
    if command or setup or current:
        raise BadInput(
            "a direct fork runs no command; leave out CMD, --setup and --current, "
            "or give CMD without --direct"
        )
    return Direct(provider=provider, tools=tools, confirm=confirm)


def fork(
    record: Reference,
    step: int,
    *,
    system: str | None = None,
    model: str | None = None,
    set: Mapping[str, Any] | None = None,
    edit: Mapping[int, str] | None = None,
    drop: Iterable[int] | int = (),
    insert: Iterable[tuple[int, str, str]] = (),
    restore: Iterable[str | tuple[int, int]] | str = (),
    tool_result: Mapping[str, str] | None = None,
    name: str | None = None,
    intent: str | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    base_url: str | None = None,
    api_key_env: str | None = None,
    headers: Mapping[str, str] | None = None,
    ignore: Rules = (),
    allow_masks: bool = False,
    allow_effects: bool = False,
    in_place: bool = False,
    redact: Patterns = (),
    dir: Directory = None,
) -> "Fork":
    """Prepare a fork at `step`. Call the agent inside it as a `with` block, or use `run` or `run_direct`.

    The arguments are the flags of `timemachine fork`. An edit that cannot be made raises here.
    """
    draft = Draft(load(record, dir=dir), step)
    changes: dict[str, Any] = {"edit": edit, "drop": drop, "insert": insert, "restore": restore}
    draft.add(*edits.collect(system=system, model=model, set=set, tool_result=tool_result, **changes))
    options = ForkOptions(
        name=name,
        intent=intent,
        max_steps=max_steps,
        destination=Destination(base_url, api_key_env, dict(headers or {})),
        ignore=ignore,
        allow_masks=allow_masks,
        allow_effects=allow_effects,
        in_place=in_place,
        redact=redact,
        directory=dir,
    )
    return Fork(draft, options)


class Fork(PlayerBlock["Fork"]):
    """`id` and `path` are the new record's, from when it starts. `report` is there once it has ended."""

    _decorator = "@fork"

    def __init__(self, draft: Draft, options: ForkOptions) -> None:
        super().__init__()
        if type(options.max_steps) is not int or options.max_steps < 1:
            raise BadInput(f"--max-steps must be 1 or more, not {options.max_steps!r}")
        options.destination.check()
        self.parent = draft.session.session_id
        self.id: str | None = None
        self.path: Path | None = None
        self.report: ForkReport | None = None
        # The limit that ended its latest run, and where that run's calls were counted.
        self.stop: Stop | None = None
        self.share: Share | None = None
        self._draft, self._options = draft, options
        self._record = draft.session.index.record
        self._settings = PlayerSettings.checked(
            options.ignore,
            allow_masks=options.allow_masks,
            allow_effects=options.allow_effects,
            in_place=options.in_place,
        )
        self._plan = Plan(
            step=draft.point.step,
            root=str(store_root(options.directory)),
            name=options.name,
            intent=options.intent,
            redact=list(map(spell_pattern, compile_patterns(options.redact))),
            edits=[edit.to_dict() for edit in draft.edits],
            overlay=draft.overlay() | ({"has_moved": True} if options.destination.base_url else {}),
            destination=options.destination,
            sample=options.sample,
            announce_to=options.announce_to,
        )
        self._spend = Spend()
        self._cautions = draft.check()
        if recall_patterns(self._record.metadata) is None and not self._plan.redact:
            self._cautions.append(
                "The parent was masked with patterns that this user lacks; --redact gives them."
            )

    def run(
        self, command: Command = None, *, setup: str | None = None, current: Paths = (), trust: bool = False
    ) -> ForkReport:
        """Start the recorded command, or another, as `timemachine fork` does."""
        return self.start(Restart.of(command, setup, current, trust))

    def run_direct(
        self, *, provider: str | None = None, tools: Tools = None, ask: Ask | None = None, trust: bool = False
    ) -> ForkReport:
        """Go on from the step's request with no agent code, as `timemachine fork --direct` does."""
        return self.start(Direct(provider=provider, tools=tools, ask=ask, confirm=without_asking(trust)))

    def check(self, how: How) -> list[str]:
        """Raises all that `start` would before it spends, and gives the warnings that it would print."""
        if isinstance(how, Direct):
            return [
                *self._cautions,
                *DirectFork(self._draft, self._plan.destination, how, self._settings.allow_masks).notes,
            ]
        return [
            *self._before_agent_code(),
            *check_restart(self._record, how, self._settings, self._plan.step),
        ]

    def describe(self, how: How) -> str:
        """What `start` would set going, once `check` has passed."""
        if isinstance(how, Direct):
            target = DirectFork(self._draft, self._plan.destination, how, self._settings.allow_masks).target
            server = "the demo's scripted model" if target.is_stand_in else without_login(target.base_url)
            return f"Sends the step's request to {server}, with none of the agent's code."
        metadata = self._record.metadata
        command = command_lines.join(metadata.command)
        return f"{self._about_going_live()} Runs `{command}` in {metadata.cwd}."

    def _about_going_live(self) -> str:
        where = "the workspace itself" if self._settings.in_place else "a private copy of the workspace"
        return (
            f"From step {self._plan.step} on, tools run for real in {where}. "
            "They may use the network, and write elsewhere."
        )

    def start(self, how: How) -> ForkReport:
        return self._go_direct(how) if isinstance(how, Direct) else self._restart(how)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> Any:
        """An agent that fails because a part of it was stopped ends the block as a stop does."""
        is_our_stop = super().__exit__(kind, error, traceback)
        return is_our_stop or bool(self.report and self.report.stopped and not self.report.error)

    @contextmanager
    def _counted(self, *, is_watched: bool = False) -> Iterator[Plan]:
        """The plan of one run, with a share in an account."""
        with ExitStack() as stack:
            account = self._options.account or stack.enter_context(closing(Account.create(Caps())))
            self.share = share = Share.new(account, self._options.max_steps)
            if is_watched:
                stack.enter_context(ending_a_stranded_parent(account, share.fork))
            try:
                yield replace(self._plan, share=share)
            finally:
                self.stop = account.read().stop_of(share.fork)
                account.stop(share.fork, ENDED)
                self._spend = spend_in(account, share.fork, is_priced=False)

    def _restart(self, how: Restart) -> ForkReport:
        terms = (self._record, how, self._settings, self._plan.step)
        cautions = self._announced([] if self._plan.sample else check_restart(*terms))
        with self._counted(is_watched=True) as plan:
            findings, exit_code = restart(self._record, how, self._settings, plan)
        for folder in map(Path, findings["record"]):
            if not findings["live"]:
                shutil.rmtree(folder, ignore_errors=True)
            elif not findings["ended"] and not findings["stopped"]:
                note_exit_code(folder, exit_code)
        if exit_code == INTERRUPTED and not findings["live"]:
            raise KeyboardInterrupt
        return self._conclude(findings, cautions, f"the program ended with exit status {exit_code}")

    def _go_direct(self, how: Direct) -> ForkReport:
        direct = DirectFork(self._draft, self._plan.destination, how, self._settings.allow_masks)
        cautions, findings = self._said([*self._cautions, *direct.notes]), Findings()
        try:
            with self._counted() as plan, ExitStack() as stack:
                if direct.runs_tools:
                    plan, _ = self._move_in(stack, plan, findings, is_direct=True)
                direct.run(plan, findings)
        except BaseException:
            if findings["live"]:
                self._keep(findings, cautions)
            raise
        return self._conclude(findings, cautions, "it was stopped")

    def _begin(self, default_name: str | None) -> tuple[Span, "Fork"]:
        cautions, findings = self._announced([]), Findings()
        family = ChildProcesses(self._record)
        # An agent with no children is spared the watcher's thread. Only the main thread gets signals.
        is_watched = threading.current_thread() is threading.main_thread() and family.has_children
        with ExitStack() as stack:
            plan = stack.enter_context(self._counted(is_watched=is_watched))
            start = {"made_by": "host", "cwd": real_working_folder()}
            plan, settings = self._move_in(stack, plan, findings)
            player = Forker(self._record, settings, findings, plan, start)
            counting = stack.pop_all()
        self.id, self.path, self.report = player.run.id, player.run.path, None
        family.serve(player)
        end = partial(self._end_block, findings, cautions, family, counting)
        return PlayerSpan(player, get_scope(), end), self

    def _move_in(
        self, stack: ExitStack, plan: Plan, findings: Findings, *, is_direct: bool = False
    ) -> tuple[Plan, PlayerSettings]:
        workspace = stack.enter_context(
            working_in_a_copy(self._record, plan.step, self._settings, plan.root, is_direct=is_direct)
        )
        for note in workspace.notes:
            findings.add("notes", note)
        return replace(plan, workspace=workspace.snapshots), workspace.settings(self._settings)

    def _end_block(
        self,
        findings: Findings,
        cautions: list[str],
        family: ChildProcesses,
        counting: ExitStack,
        error: BaseException | None,
    ) -> None:
        counting.close()
        family.collect(findings, is_whole=False)
        is_agents_own = error is not None and not findings["mismatches"]
        if findings["live"] or not is_agents_own:
            self._conclude(findings, cautions, "the block ended")

    def _before_agent_code(self) -> list[str]:
        request = self._draft.point.recorded_call.start
        require_traffic(self._record)
        if self._plan.edits and signing_variables(request["url"]) and "key_env" not in request:
            raise BadInput(
                "AWS signs a request before a fork can edit it; pass --direct with --provider and --model"
            )
        if self._plan.overlay["has_moved"] and not self._plan.destination.base_url:
            self._plan = replace(self._plan, destination=self._plan.destination.as_before(request))
        terms = {"allow_effects": self._settings.allow_effects, "in_place": self._settings.in_place}
        return [*self._cautions, *about_running_again(self._draft.session, self._draft.point, **terms)]

    def _announced(self, about_files: list[str]) -> list[str]:
        cautions = [*self._before_agent_code(), *about_files]
        if not self._plan.sample:
            notify(self._about_going_live())
        return self._said(cautions)

    def _said(self, cautions: list[str]) -> list[str]:
        for caution in () if self._plan.sample else cautions:
            notify(f"warning: {safe(caution)}")
        return cautions

    def _keep(self, findings: Findings, cautions: list[str]) -> ForkReport:
        if self.stop and not findings["stopped"]:
            findings.add("stopped", describe_stop(self.stop))
        self.report = report = report_on(
            self._draft.session, self._plan.step, findings, cautions, self._spend
        )
        self.id, self.path = report.id, report.path
        return report

    def _conclude(self, findings: Findings, cautions: list[str], ending: str) -> ForkReport:
        self.id = self.path = self.report = None
        report = self._keep(findings, cautions) if findings["live"] else None
        if refused := [each for each in findings["mismatches"] if each["kind"] in ("refused", "mask")]:
            kept = f" (the fork so far is {report.id})" if report else ""
            raise BadInput(refused[0]["message"] + kept)
        inside = [
            each["message"] for each in findings["mismatches"] if each["kind"] != "outside" or not report
        ]
        if report is not None and not inside:
            return report
        spent = f"what ran for real is in {report.id}" if report else self._what_ran(findings)
        headline = f"The fork did not reach step {self._plan.step} as the record did, and {spent}"
        blocked = describe_blocked(findings["blocked"][:3])
        blocked += ["--allow-effects lets such effects happen."] if blocked else []
        lines = [f"{headline}.", *inside[:3]] if inside else [f"{headline}: {ending} first."]
        raise RerunMismatch("\n".join([*lines, *blocked]))

    def _what_ran(self, findings: Findings) -> str:
        """In a fork that never went live."""
        starts = (self._record.calls[number].start.fields for number in findings["used"])
        if live := sorted({start["name"] for start in starts if "live" in start}):
            return f"no model was called, though these live tools ran: {some_of(live)}"
        if self._settings.allow_effects or self._settings.in_place:
            return "no model was called, though the agent's code ran and may have had effects"
        return "nothing ran for real"
