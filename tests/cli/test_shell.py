"""The shell, fed from a pipe."""

import pytest

from tests.support.records import ROOT, record_requests, said, timemachine

FIXTURE = ROOT / "tests" / "fixtures" / "format-1"


def answers(*commands, record=FIXTURE):
    """What each command printed."""
    result = timemachine("replay", record, input="\n".join(commands))
    assert (result.returncode, result.stderr) == (0, "")
    return [each.partition("\n")[2].rstrip("\n") for each in result.stdout.split("(replay) ")[1:]]


def test_moving_by_event_and_by_step():
    moves = {
        "prev": "There is no earlier event.",
        "next": "[event 1 · step 1] request gpt-4o · 2 messages · 120 tokens",
        "n": "[event 2 · step 1] response",
        "n 3": "[event 5 · step 1] tool forecast(city='Porto')",
        "p": "[event 4 · step 1] response",
        "step-next": "[event 7 · step 2] request",
        "sn 99": "· step 5 · writer] request claude-test",
        "step-next 1": "There is no later step.",
        "step-prev 2": "· step 3 · researcher] request",
        "goto 6": "[event 6 · step 1] result forecast",
        "step 2": "[event 7 · step 2]",
    }
    for expected, printed in zip(moves.values(), answers(*moves), strict=True):
        assert expected in printed


def test_looking_at_a_step():
    _, context, message, full, previous, between = answers(
        "step 2", "context", "show 3", "c 1 full", "diff", "diff 4 5"
    )
    assert [row.split()[:2] for row in context.splitlines()[5:9]] == [
        ["0", "system"],
        ["1", "user"],
        ["2", "assistant"],
        ["3", "tool"],
    ]
    assert message.splitlines() == ["[3] tool · 88 tokens · call_1", "Sunny. " * 50]
    assert "Step 1" in full and "─── Tool forecast" in full
    assert (
        previous.startswith("═══ Context diff: step 1 → step 2 ═══") and "Tokens: 120 → 120 (+0)" in previous
    )
    assert "system prompt (changed at step 5)" in between and "{+One more.+}" in between


def test_overviews():
    _, listing, timeline, found, missing, info, helped = answers(
        "goto 2", "list", "timeline", 'search "SUNNY.  sunny"', "search snow", "info", "help"
    )
    assert listing.splitlines()[1].startswith("> [event 2 · step 1] response") and "HTTP 429" in listing
    assert len(timeline.splitlines()) == 6 and timeline.endswith("HTTP 400: prompt is too long")
    assert "[tool] step 2 · message 3 of step 2" in found and "[tool run] step 1" in found
    assert missing == "No match for 'snow'."
    assert "intent   format 1" in info and "writer (2)" in info
    assert all(name in helped for name in ("step-next", "context", "search", "quit"))


def test_a_mistake_gets_one_line_and_the_shell_goes_on():
    mistakes = {
        "contxt": "did you mean `context`?",
        "step": "usage: step N",
        "step two": "expected a number",
        "step 9": "steps 1 to 5",
        "goto 0": "out of range",
        "show 9": "messages 0 to 1",
        "diff": "its agent's first",
        "diff 1 2 3": "too many arguments",
        "search": "usage: search TEXT",
        "open nothing": "no record",
    }
    for expected, printed in zip(mistakes.values(), answers(*mistakes), strict=True):
        assert printed.startswith("error: ") and expected in printed and "\n" not in printed


def test_open_switches_record_and_quit_stops_reading():
    record_requests([[said("user", "Elsewhere")]], name="other")
    opened, context, _ = answers("open other", "context", "quit", "info")
    assert " other (1 step, " in opened and "Elsewhere" in context


@pytest.mark.parametrize(
    "command", ["next", "step-next", "list", "timeline", "context", "show", "diff", "info"]
)
def test_an_empty_record_has_an_answer_for_everything(command):
    assert answers(command, record=record_requests([]).id)[0]
