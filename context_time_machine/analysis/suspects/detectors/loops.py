"""Going round in circles: the same call with the same result, or the same words again."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from context_time_machine.analysis.actions.arguments import parse_arguments
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.actions.verbs import is_stepwise
from context_time_machine.analysis.divergence.departures.sameness import compared_values, without_durations
from context_time_machine.analysis.language.excerpts import opening
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.suspects.attempts import user_words
from context_time_machine.analysis.suspects.findings import Evidence, Finding
from context_time_machine.analysis.suspects.quotes import from_call, from_result
from context_time_machine.analysis.suspects.run_view import RunView
from context_time_machine.common.wording import step_ranges

_LEAST_REPEATS = 3
# In an agent's steps: a call that comes back later than this is a fresh look.
_LONGEST_CYCLE = 6
_READ, _LONGEST_RESULT = 5000, 100_000
# A reply that is shorter than the second must come back word for word.
_FEWEST_WORDS, _FEWEST_WORDS_TO_REWORD = 5, 10
_ALIKE = 0.7
# Two results that say the same may differ in the time of day and in random ids.
_NOISE = re.compile(r"\d\d:\d\d:\d\d(?:\.\d+)?|(?<![^\W_])(?=[0-9]{0,40}[a-f])[0-9a-f]{6,40}\b")
_WAITS = frozenset({"sleep", "wait"})


@dataclass
class _Repeats:
    actions: list[ToolAction]
    # How many steps its agent had taken at the latest.
    seen_at: int
    # The result changed in the end, so the agent was waiting for it.
    was_polling: bool = False
    # The first such call, from the round in which the loop's calls were still new.
    opener: Sequence[ToolAction] = ()


def loops(run: RunView) -> Iterator[Finding]:
    found: list[_Repeats] = []
    current: dict[str, dict[tuple[str, str], _Repeats]] = defaultdict(dict)
    # Only a call that is new is a sign of progress. Each is kept with its agent's step count.
    firsts: dict[tuple[str, str], _Repeats] = {}
    steps_taken: dict[str, int] = defaultdict(int)
    last_news: dict[str, int] = defaultdict(int)
    for step in run.steps:
        steps_taken[step.agent] += 1
        calls, now = current[step.agent], steps_taken[step.agent]
        if user_words(step):
            calls.clear()
        for action in step.actions:
            # Failures that repeat have findings of their own.
            if not action.result or action.failed or _WAITS & {*words_in_name(action.program or action.name)}:
                continue
            repeats = calls.get(key := action.key)
            if is_new := key not in firsts:
                firsts[key] = _Repeats([action], now)
            if action.effect.changes and (is_new or _may_add_up(action)):
                calls.clear()
                continue
            if is_new and not action.is_thought:
                last_news[step.agent] = now
                if action.effect.changes is None and not action.program:
                    calls.clear()
            # A stock thought between new calls holds nothing up.
            if repeats and action.is_thought and last_news[step.agent] >= repeats.seen_at:
                repeats = None
            if repeats and now - repeats.seen_at <= _LONGEST_CYCLE:
                if _got_the_same(repeats.actions[-1], action):
                    repeats.actions += [action] if now > repeats.seen_at else []
                    repeats.seen_at = now
                    continue
                repeats.was_polling = True
            calls[key] = _Repeats([action], now)
            first = firsts[key]
            if not (is_new or repeats) and first.actions[0].agent == step.agent:
                is_near = now - first.seen_at <= _LONGEST_CYCLE and _got_the_same(first.actions[0], action)
                calls[key].opener = first.actions[:1] if is_near else []
            found.append(calls[key])
    for repeats in found:
        if len(repeats.actions) >= _LEAST_REPEATS and not repeats.was_polling:
            yield _loop([*repeats.opener, *repeats.actions])


def _may_add_up(change: ToolAction) -> bool:
    return bool(change.program) or not change.arguments or is_stepwise(change.name)


def _got_the_same(one: ToolAction, other: ToolAction) -> bool:
    a, b = (action.result.text if action.result else "" for action in (one, other))
    return a == b or (max(len(a), len(b)) <= _LONGEST_RESULT and _gist(a) == _gist(b))


def _gist(result: str) -> dict[str, str]:
    values = compared_values(parse_arguments(result), is_result=True)
    return {path: _NOISE.sub("", without_durations(str(value))) for path, value in values.items()}


def _loop(actions: list[ToolAction]) -> Finding:
    again = actions[1]
    return Finding(
        step=again.step,
        kind="loop",
        summary=f"The same call to {again.name} got the same answer {len(actions):,} times, at "
        f"{step_ranges(action.step for action in actions)}.",
        evidence=(from_call(again), *from_result(again)),
        weight=0.6,
        tool=again.name,
    )


def repeated_words(run: RunView) -> Iterator[Finding]:
    """A speaker who asks again did not get what they wanted from whoever answered."""
    said: dict[str, deque[tuple[int, frozenset[str]]]] = defaultdict(lambda: deque(maxlen=_LEAST_REPEATS))
    times: Counter[tuple[str, frozenset[str]]] = Counter()
    for at, step in enumerate(run.steps):
        words = frozenset(re.findall(r"\w+", step.text[:_READ].lower()))
        if step.actions or len(words) < _FEWEST_WORDS:
            continue
        earlier = next((then for then, old in reversed(said[step.speaker]) if _is_alike(old, words)), None)
        said[step.speaker].append((at, words))
        if earlier is None or at - earlier > _LONGEST_CYCLE:
            continue
        is_short = len(words) < _FEWEST_WORDS_TO_REWORD
        first, between = run.steps[earlier], run.steps[earlier + 1 : at]
        evidence = (Evidence(step.number, "the reply", opening(step.text)),)
        answer = next((other for other in between if other.speaker != step.speaker), None)
        if is_short and (answer or first.text != step.text):
            continue
        if answer:
            yield Finding(
                step=answer.number,
                kind="asked_again",
                summary=f"After this reply, {step.speaker} says at step {step.number} much the same as at "
                f"step {first.number}.",
                evidence=evidence,
                weight=0.2,
            )
        elif not any(other.actions for other in between):
            times[step.speaker, words] += 1
            yield Finding(
                step=step.number,
                kind="repeated_reply",
                summary=f"The reply says much the same as that of step {first.number}.",
                evidence=evidence,
                weight=0.5 if times[step.speaker, words] == _LEAST_REPEATS - 1 else 0.2,
            )


def _is_alike(old: frozenset[str], new: frozenset[str]) -> bool:
    """Two messages from one template, about different things, are not."""
    return len(old & new) >= _ALIKE * len(old | new) and all(word.isalpha() for word in old ^ new)
