"""Run the recorded program again, in a process of its own, with a player behind its hooks."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from context_time_machine.common import command_lines
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import real_working_folder
from context_time_machine.providers.endpoints import is_cloud_credential
from context_time_machine.recorder.host_detection import HOSTS
from context_time_machine.recorder.processes.isolation import isolated_by
from context_time_machine.recorder.processes.launch import NEVER_STARTED, run_hooked, runnable
from context_time_machine.recorder.workspace.selection import own_folders
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.records.store.origin import trusts_command
from context_time_machine.replay.callbacks import Callbacks, Confirm
from context_time_machine.replay.containment.system.sandbox import Sandbox
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.launch import commands_in_copy
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.copy_cautions import cautions_about
from context_time_machine.replay.launch.copy_contents import CopyContents
from context_time_machine.replay.launch.mounted_copy import MountedCopy
from context_time_machine.replay.launch.moved_copy import MovedCopy
from context_time_machine.replay.launch.origin import Origin, RealFolder
from context_time_machine.replay.launch.process import PLAYBACK_ENTRY, JobLink, LaunchJob
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.options import LaunchOptions
from context_time_machine.replay.player.keys import PLACEHOLDER
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, masked_value_error
from context_time_machine.replay.settings import PlayerSettings

INTERRUPTED = 130
_NO_MOUNTS = (
    "The private copy cannot be mounted here, and so is at another path. "
    "A script that holds the workspace's absolute path uses the real files."
)


@dataclass(frozen=True)
class Program:
    """The command to start, and where. `find` makes every check that needs no workspace."""

    command: list[str]
    folder: str
    options: LaunchOptions

    @classmethod
    def find(
        cls, record: Record, options: LaunchOptions, confirm: Confirm | None, *, may_hold_masks: bool
    ) -> "Program":
        require_traffic(record)
        if given := options.command:
            words = shlex.split(given) if isinstance(given, str) else list(map(os.fspath, given))
            if not words:
                raise BadInput("the command is empty; give one such as `python agent.py`")
            command, folder = runnable(words), real_working_folder()
        else:
            command, folder = _recorded_command(record, confirm, may_hold_masks=may_hold_masks)
        if cause := isolated_by(command):
            raise BadInput(f"with {cause} Python would start without the hooks, and go live; leave it out")
        return cls(command, folder, options)

    def describe(self, metadata: Metadata) -> str:
        """A recorded command is shown with its masks."""
        command, folder = (
            (self.command, self.folder) if self.options.command else (metadata.command, metadata.cwd)
        )
        return f"Runs `{command_lines.join(command)}` in {folder}."


def has_command(metadata: Metadata) -> bool:
    """Whether the record's command leads back to its calls, with nobody at a notebook or a browser."""
    words = [Path(word).name for word in metadata.command[:3]]
    program = words[2:] if words[1:2] == ["-m"] else words[:1]
    return (
        bool(words)
        and metadata.made_by not in ("host", "direct", "attached")
        and not HOSTS.intersection(program)
    )


def require_traffic(record: Record) -> None:
    if any(record.request_event(step).logged is not None for step in record.attempts):
        raise BadInput(
            f"record {record.metadata.id} comes from an imported file, which lacks the exact calls that an "
            "agent's code must be served",
            hint="fork it with --direct, or record the agent",
        )


def require_command(record: Record) -> None:
    require_traffic(record)
    metadata = record.metadata
    if not has_command(metadata) and metadata.spawned_by:
        raise BadInput(
            f"record {metadata.id} is a worker's, which has no command; its parent is {metadata.spawned_by}"
        )
    if not has_command(metadata):
        raise BadInput(
            f"record {metadata.id} has no command that leads back to its calls (it is from a notebook, a "
            "server, a test, a running process or a direct fork); "
            "give one after `--`, or call the agent inside `tm.rerun`"
        )


def require_trust(what: str, confirm: Confirm | None, own: str) -> None:
    if confirm is None:
        problem = f"this user did not make the record, which would {what}"
        raise BadInput(problem, hint=f"pass --trust, or give {own}")
    if not confirm(f"This user did not make the record. It would {what}"):
        raise BadInput("the record was not trusted, so nothing was run")


def about_the_copy(record: Record, program: Program, step: int) -> list[str]:
    """Where a fork's private copy would differ from the workspace as it was."""
    if program.options.in_place:
        return []
    origin = Origin.of(record, program.folder, step)
    ours = own_folders(record.folder.parent.parent)
    cautions = list(
        cautions_about(origin, CopyContents(origin, program.command, program.options.current_paths, ours))
    )
    # Whoever turned the snapshots off needs no warning. The result still says so.
    cautions = [
        caution for caution in cautions if record.metadata.workspace != {} or caution not in origin.cautions
    ]
    return cautions if MountedCopy.is_possible(origin) else [*cautions, _NO_MOUNTS]


def restart(
    record: Record,
    program: Program,
    settings: PlayerSettings,
    callbacks: Callbacks,
    plan: Plan | None = None,
    verify: str | None = None,
) -> tuple[Findings, int]:
    """What the player found, and the program's exit status. `verify` is a shell command to run afterwards."""
    origin, command = Origin.of(record, program.folder, plan.step if plan else None), program.command
    with tempfile.TemporaryDirectory(prefix="timemachine-", ignore_cleanup_errors=True) as private:
        workspace = RealFolder(origin)
        if not settings.in_place:
            _require_program(command[0], program.folder)
            terms: Json = {"store": plan.root, "refuses_masks": not settings.allow_masks} if plan else {}
            kind = MountedCopy if MountedCopy.is_possible(origin) else MovedCopy
            workspace = kind(origin, private, command=command, current=program.options.current_paths, **terms)
        if program.options.setup:
            commands_in_copy.set_up(program.options.setup, workspace, callbacks)
        findings, exit_code = _run_in(workspace, private, command, settings, callbacks, plan)
        has_run = findings.went_live or plan is None
        if verify and has_run and exit_code != INTERRUPTED and not callbacks.cancelled:
            verified = commands_in_copy.verify(verify, workspace, callbacks)
            findings.verified.add(verified | {"output": KnownSecrets.of(record).mask(verified["output"])})
    return findings, exit_code


def _run_in(
    workspace: RealFolder,
    private: str,
    command: list[str],
    settings: PlayerSettings,
    callbacks: Callbacks,
    plan: Plan | None,
) -> tuple[Findings, int]:
    origin, findings = workspace.origin, Findings()
    for note in workspace.notes:
        findings.notes.add(note)
    its_plan = plan and replace(plan, root=workspace.way_to(plan.root), workspace=workspace.snapshots)
    writable = [*workspace.writable, *([its_plan.root] if its_plan else [])]
    with Sandbox(
        settings,
        origin.record,
        writable=writable,
        protected=origin.folder,
        private=private,
        is_fork=bool(plan),
    ) as sandbox:
        job = _job(
            origin, command, replace(workspace.settings(settings), containment=sandbox.terms), its_plan
        )
        launch = JobLink(entry=PLAYBACK_ENTRY, job=os.path.join(private, "job.json"), is_offline=True)
        Path(private, "job.json").write_text(json.dumps(job))
        children = ChildProcesses(origin.record, private)
        environment = _environment(origin.record, children.key_variables, settings, plan, origin.cwd)
        if callbacks.streams.stdout is None:
            sys.stdout.flush()
        with commands_in_copy.cancellable(sandbox.start, callbacks) as start:
            finished = run_hooked(
                workspace.command(command),
                launch,
                workspace.environment(environment),
                start,
                cwd=workspace.start_in,
                **callbacks.streams._asdict(),
            )
        for report in finished.reports:
            findings.receive(report)
        sandbox.collect(findings)
        children.collect(findings, is_whole=plan is None)
    if any(report.get("refused") for report in finished.reports):
        raise BadInput(finished.problems[-1])
    if not finished.reports:
        callbacks.raise_if_cancelled()
        raise BadInput(f"nothing could be served: {NEVER_STARTED.partition(';')[0]}; give the Python command")
    return findings, finished.exit_code


def _job(origin: Origin, command: list[str], settings: PlayerSettings, plan: Plan | None) -> LaunchJob:
    metadata = origin.record.metadata
    block = metadata.block if metadata.made_by in ("block", "host") else None
    return {
        "record": str(origin.record.folder),
        "block": block,
        "branch": 0 if block else metadata.branch,
        "is_another_command": command[1:] != metadata.command[1:],
        "settings": asdict(settings),
        "plan": asdict(plan) if plan else None,
        "start": {
            "command": command,
            "cwd": origin.cwd,
            "made_by": "block" if block else "command",
            "block": block,
        },
    }


def _require_program(program: str, folder: str) -> None:
    if not shutil.which(os.path.join(folder, program) if os.path.dirname(program) else program):
        raise BadInput(
            f"cannot run {program!r}: no such program; give a command such as `-- python agent.py`"
        )


def _recorded_command(
    record: Record, confirm: Confirm | None, *, may_hold_masks: bool
) -> tuple[list[str], str]:
    require_command(record)
    metadata = record.metadata
    known_secrets = KnownSecrets.of(record)
    command, folder = list(map(known_secrets.reveal, metadata.command)), known_secrets.reveal(metadata.cwd)
    # "python" may be another one in this shell.
    if re.fullmatch(r"python[\d.]*", command[0]) and os.path.isfile(metadata.executable):
        command[0] = metadata.executable
    if not trusts_command(metadata):
        shown = command_lines.join(
            [command[0] if command[0] == metadata.executable else metadata.command[0], *metadata.command[1:]]
        )
        require_trust(f"run `{shown}` in {metadata.cwd}", confirm, "your own command after `--`")
    if (masks := MASK.findall(" ".join(command))) and not may_hold_masks:
        raise masked_value_error(masks, "the recorded command")
    if not os.path.isdir(folder):
        raise BadInput(
            f"the record was made in {metadata.cwd}, which is not here; give the command after `--`"
        )
    return command, folder


def _environment(
    record: Record, keys: list[str], settings: PlayerSettings, plan: Plan | None, folder: str
) -> dict[str, str]:
    environment = dict(os.environ)
    if re.fullmatch(r"[0-9]{1,9}", record.metadata.hash_seed):
        environment.setdefault("PYTHONHASHSEED", record.metadata.hash_seed)
    for name in keys:
        if plan is None:
            # A key that is not there cannot be spent, even by a process that gets past the hooks.
            is_kept = environment.get(name) and (settings.live_tools or is_cloud_credential(name))
        else:
            # The agent needs some key to make its client, even if the fork will send another.
            is_elsewhere = plan.destination.api_key_env or plan.destination.base_url
            is_kept = name in environment or not is_elsewhere or os.path.exists(os.path.join(folder, ".env"))
        if not is_kept:
            environment[name] = PLACEHOLDER
    return environment
