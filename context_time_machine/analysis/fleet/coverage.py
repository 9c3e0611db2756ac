"""Which records gave an answer, and why the others gave none."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from context_time_machine.analysis.fleet.choice import RecordChoice
from context_time_machine.analysis.fleet.job import Job, RecordOutcome, is_readable
from context_time_machine.analysis.fleet.results import Omission, Skipped
from context_time_machine.common.errors import BadInput, DamagedRecord, RecordNotFound
from context_time_machine.common.wording import plural

_MOST_NOTES = 10


class RecordCoverage:
    def __init__(self, job: Job[Any], choice: RecordChoice) -> None:
        # The newest first.
        self.ids = [folder.name for folder in choice.steps]
        self.left_out: Counter[Omission] = Counter(
            {"forks": choice.forks_left_out, "no_steps": 0, "no_agent": 0}
        )
        self._agent, self._has_answer = job.question.agent, False
        self._problems: dict[str, str] = {}
        self._notes: Counter[str] = Counter()
        self._unused_models = set(job.models)

    def add(self, outcome: RecordOutcome[Any]) -> None:
        if outcome.answer:
            self._has_answer = True
            self._notes.update(set(outcome.answer.notes))
            self._unused_models -= outcome.models
        elif outcome.omission:
            self.left_out[outcome.omission] += 1
        else:
            self._problems[outcome.folder.name] = _problem_with(outcome.folder, outcome.problem)

    @property
    def skipped(self) -> list[Skipped]:
        return [Skipped(id, self._problems[id]) for id in self.ids if id in self._problems]

    def require_an_answer(self) -> None:
        """A report on no run would pass for one in which nothing was found."""
        if self._has_answer:
            return
        if self.left_out["no_agent"]:
            raise BadInput(
                f"no record has an agent {self._agent!r}; in the shell, `info` lists a record's agents"
            )
        if skipped := self.skipped:
            count = f" ({len(skipped):,} failed, and this is the newest)" if skipped[1:] else ""
            raise DamagedRecord(f"no record could be analysed{count}: {skipped[0].problem}")
        raise RecordNotFound("no record that matches has a step; choose runs that called a model")

    def notes(self, for_one_record: str) -> Iterator[str]:
        """`for_one_record` is the command that asks the same of a single record."""
        notes = sorted(self._notes.items(), key=lambda item: (-item[1], item[0]))
        for note, count in notes[:_MOST_NOTES]:
            yield f"In {plural(count, 'record')}: {note}"
        if rarer := notes[_MOST_NOTES:]:
            yield f"Rarer notes are not listed ({len(rarer):,}); `{for_one_record}` gives a record's own."
        for model in sorted(self._unused_models):
            yield f"A window or a price is given for {model!r}, which no step uses."


def _problem_with(folder: Path, problem: str | None) -> str:
    """With no `problem`, the worker could not see the folder."""
    if not os.path.lexists(folder):
        return f"record {folder.name} was deleted while the records were being read"
    if problem is None and is_readable(folder):
        raise BadInput(
            f"a worker cannot read {folder}; keep the records in a folder that every worker has "
            "at the same path, and run the workers as their owner"
        )
    return problem or f"record {folder.name} cannot be read; check its permissions"
