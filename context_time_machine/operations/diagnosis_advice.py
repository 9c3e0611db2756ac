"""What to do after a diagnosis, as a command that works when it is pasted."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.common import command_lines
from context_time_machine.importers.memory_record import MemoryRecord
from context_time_machine.records.masking.redaction import compile_patterns, spell_pattern
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.next_commands import can_be_typed, next_command, reference_to
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.reports.diagnosis.result import RunDiagnosis


class _Advice(NamedTuple):
    text: str | None
    command: str | None


class Adviser:
    def __init__(self, options: ProofOptions, session: Session, goods: Sequence[Session]) -> None:
        self._options, self._session, self._goods = options, session, goods
        self._routed = options.for_one_step(Check())

    def advised(
        self, found: RunDiagnosis, *, can_go_on: bool = False, could_prove: bool = False
    ) -> RunDiagnosis:
        """`can_go_on` if work was left undone, and `could_prove` if a good run's action is yet untested."""
        advice = self._after(found, can_go_on, could_prove)
        return replace(found, advice=advice.text, next_command=advice.command)

    def _after(self, found: RunDiagnosis, can_go_on: bool, could_prove: bool) -> _Advice:
        session, proof, reading = self._session, found.proof, found.reading
        if isinstance(session.record, MemoryRecord) and not session.opens_by_path:
            return self._storing(session.record)
        if not session.turns and (children := session.child_folders()):
            child = self._plain("diagnose", os.path.abspath(children[0]))
            return _Advice("Its child processes have records, and this is the first:", child)
        if can_go_on and (again := self._again("--yes")):
            resumes = "To go on from the samples that were paid for:"
            return _Advice(resumes if found.calls else "To go ahead, which calls a model:", again)
        if proof and proof.next_command:
            return _Advice(
                f"To run the agent again {'with the fix' if proof.culprits else 'from that step'}:",
                proof.next_command,
            )
        lacks_model = not (self._options.model or any(turn.context.model for turn in session.turns[:1]))
        if could_prove and not lacks_model and (again := self._again("--prove")):
            return _Advice("To test this by experiment, which shows its plan and asks first:", again)
        if reading and reading.checks and found.decisive_step is None:
            check = reading.checks[0]
            if command := next_command(self._routed, "blame", session, check.step, *check.flags):
                more = ", and add --model NAME, since the log names none" * lacks_model
                return _Advice(
                    f"The judge proposed this check, which is untested. Read it first{more}:", command
                )
        reference = reference_to(session, self._routed)
        step = found.decisive_step
        if step is None and found.suspects:
            step = found.suspects[0].step
        words = ["replay", reference] if step is None else ["show", reference, "--step", str(step), "--brief"]
        naming = "The log names no model. To test this by experiment, add --model NAME --prove."
        return _Advice(naming if could_prove and lacks_model else self._further(found), self._plain(*words))

    def _further(self, found: RunDiagnosis) -> str | None:
        if found.proof or found.stopped or not found.steps:
            return None
        ways = [
            *["a run that passed (--against REC)"] * (not self._goods),
            *["a model to read it (--judge MODEL)"] * (not found.reading),
            "a check on the outcome (--expect TEXT, --verify CMD)",
        ]
        return f"To go further, add {', '.join(ways[:-1])}{' or ' * bool(ways[1:])}{ways[-1]}."

    def _storing(self, record: MemoryRecord) -> _Advice:
        """No command can name this run yet."""
        if not record.runs_in_file:
            return _Advice("Other commands can open this run once `timemachine load` has stored it.", None)
        return _Advice(
            f"Its file holds other runs too. Store them, and then open {self._session.session_id}:",
            self._plain("load", os.path.abspath(record.folder)),
        )

    def _plain(self, *words: str) -> str:
        directory = ["--dir", os.fspath(self._options.dir)] if self._options.dir else []
        return command_lines.join(["timemachine", *words, *directory])

    def _again(self, going_on: str) -> str | None:
        """The same diagnosis, with one more flag. None if a part of it cannot be typed."""
        options = self._options
        words = [word for flag, value in self._flags() if value is not None for word in (flag, str(value))]
        switches = {"--direct": options.direct, "--allow-effects": options.allow_effects, going_on: True}
        judge = options.check.judge
        words += [*options.check.flags, *(judge.flags if judge and not options.check.statements else [])]
        words += [flag for flag, is_on in switches.items() if is_on]
        program = options.command or []
        program = shlex.split(program) if isinstance(program, str) else list(map(os.fspath, program))
        if not can_be_typed([*words, *program]) or not all(good.opens_by_path for good in self._goods):
            return None
        return next_command(self._routed, "diagnose", self._session, None, *words, program=program)

    def _flags(self) -> Iterator[tuple[str, object]]:
        options = self._options
        yield from (("--against", reference_to(good, self._routed)) for good in self._goods)
        yield "--agent", options.agent
        yield "--samples", options.samples
        yield "--max-steps", options.max_steps
        yield "--setup", options.setup
        yield from (("--current", path) for path in options.current_paths)
        yield from (("--ignore", rule) for rule in options.player_settings().ignore)
        yield from (("--redact", spell_pattern(pattern)) for pattern in compile_patterns(options.redact))
