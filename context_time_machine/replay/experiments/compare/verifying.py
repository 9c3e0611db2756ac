"""--verify: a shell command that judges a sample by its files."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import squeeze

# A shell's statuses for a command that cannot be run, and for one that is not found.
_NOT_STARTED = (126, 127)
# A name that is looked up on the path. Any other may be a file that only a sample has.
_PROGRAM = re.compile(r"\s*([\w.+-]+)(?:\s+(?![\s(])|$)")


def verify_command(commands: Sequence[str], *, is_direct: bool, has_setup: bool) -> str | None:
    """All as one. Raises now, before anything is spent, if the commands could never be run."""
    if not commands:
        return None
    if is_direct:
        raise BadInput(
            "--verify judges the files that the agent's program leaves, and a direct fork starts no program; "
            "leave out --direct, --tools and --provider, and give `-- CMD` if the record has no command"
        )
    if os.name == "nt":
        return " && ".join(commands)
    for command in commands:
        _require_startable(command, may_be_installed=has_setup)
    # On lines of their own, since one may end in a comment.
    joined = " && ".join(f"(\n{command}\n)" for command in commands)
    return joined if commands[1:] else commands[0]


def why_never_started(endings: Iterable[Json | None]) -> str | None:
    """If it started in one sample, then its not starting in another is that sample's doing."""
    known = [ending for ending in endings if ending]
    if not known or any(ending["exit_code"] not in _NOT_STARTED for ending in known):
        return None
    return f"the --verify command could not be started in any sample ({describe_ending(known[0])})"


def describe_ending(verified: Json) -> str:
    if verified["exit_code"] is None:
        return "no end within the time limit"
    last_line = squeeze(verified["output"].strip().rpartition("\n")[2], 200)
    return f"exit status {verified['exit_code']}" + f": {last_line}" * bool(last_line)


def _require_startable(command: str, *, may_be_installed: bool) -> None:
    if "\0" in command:
        raise BadInput("the --verify command holds a null character; remove it")
    if (parsed := _shell("-n", "-c", "--", command)).returncode:
        raise BadInput(f"the shell cannot read the --verify command: {squeeze(parsed.stderr)}")
    program = None if may_be_installed or "||" in command else _PROGRAM.match(command)
    if program and _shell("-c", 'command -v -- "$0"', program[1]).returncode:
        raise BadInput(
            f"the --verify command cannot be started, since there is no program {program[1]!r} on the path; "
            "check its name, or give its path"
        )


def _shell(*arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        ["/bin/sh", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
