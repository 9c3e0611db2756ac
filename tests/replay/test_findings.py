"""Findings reach the process that started the run as they were made."""

import json

from context_time_machine.replay.findings import Findings, problem


def connected():
    launcher = Findings()
    return Findings(lambda message: launcher.receive(json.loads(json.dumps(message)))), launcher


def test_a_repeated_remark_arrives_once_and_a_repeated_change_each_time():
    player, launcher = connected()
    change = {"tool": "read", "step": 1, "path": "result", "recorded": "a", "actual": "b"}
    for _ in range(2):
        player.mismatches.add(problem("host", "refused"))
        player.changed.add(change)
    assert (list(launcher.mismatches), list(launcher.changed)) == ([problem("host", "refused")], [change] * 2)


def test_a_fork_keeps_the_first_reason_that_it_stopped():
    player, launcher = connected()
    player.stopped.add("out of steps")
    player.stopped.add("cancelled")
    assert (launcher.stopped.value, bool(launcher.went_live)) == ("out of steps", False)


def test_a_block_that_raised_nothing_has_still_ended():
    player, launcher = connected()
    launcher.receive({"pid": 1, "started": True})
    assert not launcher.ended
    player.ended.add({"raised": None})
    assert launcher.ended
