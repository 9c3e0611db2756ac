"""What the reader is asked, and how much of the run goes into one question."""

from collections.abc import Sequence
from typing import NamedTuple

from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.tokens.counting import token_ceiling
from context_time_machine.common.wording import squeeze
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.experiments.judge.framing import DATA_RULE, framed, framed_within
from context_time_machine.replay.experiments.judge.run_text import RunEntry, RunText

INSTRUCTIONS = f"""\
You read the record of an AI agent's run that went wrong, to find the step that made the decisive mistake. \
A step is one call to the agent's model. Each step shows only what is new: what the model was given, what \
left its context, and its reply. A long run comes in pieces.
{DATA_RULE}

Answer with one JSON object and nothing else, with these keys:
"step": the number of the step whose reply was the mistake, or null if this piece shows none.
"reason": one sentence on what went wrong.
"quotes": a list of one to three short passages that show it, copied exactly from that step or earlier ones.
"confidence": "low", "medium" or "high".
"check": how to tell a good reply at that step. It is an object with one key: "expect" or "expect_not" with \
words that the reply must have or lack, "expect_tool" or "expect_not_tool" with a tool's name, or \
"expect_that" with a sentence on what the reply does."""

# The shares of a question that the task and the findings may take, and the most tokens for either.
_TASK_SHARE, _FINDINGS_SHARE, _MOST_FOR_EITHER = 0.15, 0.2, 2000
_HEADING_TOKENS = 90
_TASK_LABELS = {Role.SYSTEM: "The run's first system prompt", Role.USER: "What was first asked"}


class RunPiece(NamedTuple):
    """The entries from `start` up to `stop`. `cuts` of them were too long to be shown whole."""

    start: int
    stop: int
    steps: range
    text: str
    cuts: int


def piece_at(run: RunText, start: int, room: float) -> RunPiece:
    """`room` is for the whole question. How it is shared does not depend on what the judge has said."""
    room -= _HEADING_TOKENS + _share(room, _FINDINGS_SHARE) + (_share(room, _TASK_SHARE) if start else 0)
    blocks, used, cuts = list[str](), 0.0, 0
    for at in range(start, len(run.entries)):
        entry = run.entries[at]
        is_first = at == start or entry.step != run.entries[at - 1].step
        block, is_cut = _block(entry, f"\n## Step {entry.step}\n" * is_first, room)
        used += token_ceiling(block) + 1
        if blocks and used > room:
            break
        blocks.append(block)
        cuts += is_cut
    stop = start + len(blocks)
    steps = range(run.entries[start].step, run.entries[stop - 1].step + 1)
    return RunPiece(start, stop, steps, "\n".join(blocks), cuts)


def question_about(run: RunText, piece: RunPiece, findings: Sequence[Finding], room: float) -> str:
    """`findings` have their masks, and the weightiest come first."""
    task = run.task if piece.start else {}
    each = _share(room, _TASK_SHARE) / max(1, len(task))
    sections = [f"{_TASK_LABELS[role]}:\n{framed_within(text, each)[0]}" for role, text in task.items()]
    if listed := _listed(findings, piece, _share(room, _FINDINGS_SHARE)):
        sections.append(f"The findings so far, which may be wrong:\n{listed}")
    last = run.entries[-1].step
    sections.append(
        f"Steps {piece.steps[0]} to {piece.steps[-1]} of a run that ends at step {last}:{piece.text}"
    )
    return "\n\n".join([*sections, "The recorded data ends here. Give the JSON object."])


def _share(room: float, share: float) -> float:
    return min(room * share, _MOST_FOR_EITHER)


def _block(entry: RunEntry, heading: str, room: float) -> tuple[str, bool]:
    if entry.text is None:
        return heading + entry.label, False
    text, is_cut = framed_within(entry.text, room - token_ceiling(heading + entry.label) - 3)
    return f"{heading}{entry.label}:\n{text}", is_cut


def _listed(findings: Sequence[Finding], piece: RunPiece, room: float) -> str:
    """The weightiest of all, and then those about this piece, as far as there is room."""
    others = sorted(findings[2:], key=lambda finding: finding.step not in piece.steps)
    lines = []
    for finding in [*findings[:2], *others]:
        quoted = "".join(
            f' See "{squeeze(one.quote, 120)}"' for one in finding.evidence[:1] if not one.record
        )
        line = framed(f"Step {finding.step}: {squeeze(finding.summary, 300)}{quoted}")
        if token_ceiling(line) > room:
            line = framed(f"Step {finding.step}: {squeeze(finding.summary, 100)}")
        if (room := room - token_ceiling(line) - 1) < 0:
            break
        lines.append(line)
    return "\n".join(lines)
