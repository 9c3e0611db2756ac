"""How well a comparison with a run that passed names the step that went wrong, on public runs.

Usage: python benchmarks/good_runs.py [--show]
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from typing import NamedTuple

from public_runs import TAU_BENCH, Json, data_folder

import context_time_machine as tm
from context_time_machine.analysis.suspects.against import GoodRunComparison, against

_STRONG = 0.9


class Trial(NamedTuple):
    task: int
    number: int
    passed: bool
    session: tm.Session


@cache
def trials(*, hide_names: bool = False) -> dict[tuple[int, int], Trial]:
    """With `hide_names`, each tool is named by a number, so that no verb shows what it does."""
    text = (data_folder() / TAU_BENCH).read_text()
    if hide_names:
        calls = (
            call for run in json.loads(text) for said in run["traj"] for call in said.get("tool_calls") or ()
        )
        for number, name in enumerate(sorted({call["function"]["name"] for call in calls})):
            text = re.sub(rf'("name":\s*)"{name}"', rf'\1"tool_{number}"', text)
    runs: list[Json] = json.loads(text)
    found = (
        Trial(run["task_id"], run["trial"], run["reward"] == 1, tm.load({"messages": run["traj"]}))
        for run in runs
    )
    return {(trial.task, trial.number): trial for trial in found}


def labelled_pairs(*, hide_names: bool = False) -> Iterator[tuple[Trial, Trial, int]]:
    """A failed trial, one that passed, and the step of the first write that the task's ground truth lacks."""
    known = trials(hide_names=hide_names)
    for pair in json.loads((data_folder() / "failures/tau_pairs.json").read_text()):
        failed, passed = (known[pair["task_id"], pair[side]] for side in ("failed_trial", "passed_trial"))
        yield failed, passed, pair["step"]


def first_step(found: GoodRunComparison) -> int | None:
    return found.findings[0].step if found.findings else None


def passing(task: int) -> list[Trial]:
    return [trial for trial in trials().values() if trial.task == task and trial.passed]


def right_steps(*, hide_names: bool = False, all_goods: bool = False) -> list[bool]:
    return [
        first_step(
            against(failed.session, [t.session for t in (passing(failed.task) if all_goods else [passed])])
        )
        == step
        for failed, passed, step in labelled_pairs(hide_names=hide_names)
    ]


def alarms(*, all_goods: bool = False) -> Iterator[GoodRunComparison]:
    """Each passing trial against each other one of its task, or against all of them at once."""
    for trial in (trial for trial in trials().values() if trial.passed):
        others = [other.session for other in passing(trial.task) if other is not trial]
        for goods in [others] * bool(others) if all_goods else [[other] for other in others]:
            yield against(trial.session, goods)


def called_unrelated(*, same_task: bool) -> list[bool]:
    """Among all trials of one task, or among the first trials of all tasks."""
    chosen = [trial for trial in trials().values() if same_task or trial.number == 0]
    pairs = ((a, b) for a, b in permutations(chosen, 2) if (a.task == b.task) == same_task)
    return [any("another task" in note for note in against(a.session, [b.session]).notes) for a, b in pairs]


def coding_runs_called_unrelated() -> list[bool]:
    """Each solves another issue, from one long template."""
    runs = [tm.load(path) for path in sorted((data_folder() / "mini_swe_agent").glob("*.json"))]
    return [any("another task" in note for note in against(a, [b]).notes) for a, b in permutations(runs, 2)]


def rows() -> Iterator[tuple[str, list[bool]]]:
    finder = tm.DivergenceFinder(embedding_model="none")
    leads = [
        (finder.find(a.session, b.session).first_consequential_action, step)
        for a, b, step in labelled_pairs()
    ]
    yield "The labelled step comes first", right_steps()
    yield "  against every passing trial at once", right_steps(all_goods=True)
    yield "  with the tools' names hidden", right_steps(hide_names=True)
    yield "  in diverge", [lead is not None and lead.step == step for lead, step in leads]
    for label, all_goods in (("another", False), ("all the others", True)):
        found = list(alarms(all_goods=all_goods))
        strong = [any(finding.weight > _STRONG for finding in each.findings) for each in found]
        yield f"A passing trial against {label}: an action differs", strong
        yield "  any finding at all", [bool(each.findings) for each in found]
    yield "Called another task: trials of one task", called_unrelated(same_task=True)
    yield "Called another task: trials of two tasks", called_unrelated(same_task=False)
    yield "Called another task: coding runs of two issues", coding_runs_called_unrelated()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="also print what each labelled pair gives")
    if parser.parse_args().show:
        for failed, passed, step in labelled_pairs():
            for finding in against(failed.session, [passed.session]).findings[:1]:
                print(f"task {failed.task}, labelled {step}, named {finding.step}: {finding.summary}")
    for label, hits in rows():
        print(f"{label:<60} {sum(hits):>4} of {len(hits):<4} {sum(hits) / len(hits):.0%}")
    tools = Counter(f"{f.kind} {f.tool or ''}".strip() for each in alarms() for f in each.findings[:1])
    print("Between passing trials:", ", ".join(f"{name} {count}" for name, count in tools.most_common()))


if __name__ == "__main__":
    main()
