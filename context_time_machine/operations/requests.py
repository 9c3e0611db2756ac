"""What the requests about one step have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any, Self

from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.history.edits import Edit, collect
from context_time_machine.records.store.catalog import Reference
from context_time_machine.replay.experiments.sampling.checks import KEYWORDS, Check
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.options import RecordOptions

_EDITS = tuple(signature(collect).parameters)


@dataclass(frozen=True, kw_only=True)
class StepRequest(RecordOptions):
    # A draft is a step that is open already, with any edits so far.
    record: Reference | Session | Draft
    step: int
    edits: Sequence[Edit] = ()

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """As the constructor, but edits and the check may be given by their flags: `drop`, `expect`..."""

        def take(names: Sequence[str]) -> dict[str, Any]:
            return {name: keywords.pop(name) for name in names if name in keywords}

        known = {field.name for field in fields(cls)}
        keywords["edits"] = [*collect(**take(_EDITS)), *keywords.get("edits", ())]
        if "check" in known:
            keywords["check"] = Check(**take(KEYWORDS))
        if unknown := sorted(keywords.keys() - known):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        return cls(**keywords)

    def open(self, record: Reference | Session | Draft) -> Session:
        if isinstance(record, Draft):
            return record.session
        return record if isinstance(record, Session) else load(record, dir=self.dir)

    def draft(self, session: Session | None = None) -> Draft:
        """The step with the edits. `session` is the record, if the caller has opened it."""
        if isinstance(self.record, Draft) and self.record.point.step == self.step:
            return self.record.plus(self.edits) if self.edits else self.record
        draft = Draft(session or self.open(self.record), self.step)
        draft.add(*self.edits)
        return draft
