"""Going on from a result that says it is only a part of the whole."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.language.excerpts import sentence_at
from context_time_machine.analysis.suspects.findings import Evidence, Finding
from context_time_machine.analysis.suspects.quotes import result_label
from context_time_machine.analysis.suspects.run_view import RunView

_ENDS = 1000
_PART = re.compile(
    r"\b(?:(?:has_?more|has_?next(?:_?page)?|truncated)\"?: ?true\b|page 1 of (?:[2-9]|\d\d+)\b"
    r"|next_?(?:page|cursor|token|page_?token)\"?: ?(?:\"[^\"]|[1-9])"
    r"|(?:output|results?) (?:\w+ )?truncated\b)",
    re.IGNORECASE,
)


def partial_results(run: RunView) -> Iterator[Finding]:
    """The suspect is the step that was given the part."""
    last_calls = {(action.agent, action.name): action for action in run.actions}
    for action in last_calls.values():
        if action.result and action.result.step and (quote := _says_partial(action.result.text)):
            yield Finding(
                step=action.result.step,
                kind="partial_result",
                summary=f"The result of {action.name} says that it is only a part, and the agent does not "
                "call it again.",
                evidence=(Evidence(action.result.step, result_label(action), quote),),
                weight=0.3,
                tool=action.name,
            )


def _says_partial(text: str) -> str | None:
    found = _PART.search(text, 0, _ENDS) or _PART.search(text, max(_ENDS, len(text) - _ENDS))
    return sentence_at(text, *found.span()) if found else None
