"""The shell in a real pseudo-terminal, 80 columns wide."""

import os
import re
import sys
import time

import pexpect
import pyte
import pytest

import context_time_machine as tm
from tests.support.records import TIMEMACHINE, record_requests, recorded, said, timemachine
from tests.support.stories import FACT, record_eviction

ROWS, COLUMNS = 24, 80
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


class Screen:
    def __init__(self, *arguments, **environment):
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.Stream(self._screen)
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")
        }
        self.process = pexpect.spawn(
            TIMEMACHINE[0],
            [*TIMEMACHINE[1:], *arguments],
            dimensions=(ROWS, COLUMNS),
            encoding="utf-8",
            env=inherited | {"TERM": "xterm-256color", **environment},
        )
        # A terminal answers when it is asked where the cursor is.
        self._screen.write_process_input = self.process.send

    @property
    def text(self):
        return "\n".join(row.rstrip() for row in self._screen.display)

    def colour_of(self, start):
        row = next(number for number, text in enumerate(self._screen.display) if text.startswith(start))
        return self._screen.buffer[row][0].fg

    def wait_for(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, self.text):
            assert time.monotonic() < deadline, self.text
            try:
                self._stream.feed(self.process.read_nonblocking(65536, 0.05))
            except pexpect.TIMEOUT:
                continue

    def type(self, keys, then):
        self.process.send(keys)
        self.wait_for(then)

    def leave(self):
        self.wait_for(r"\(replay\)\n")
        self.process.send(CTRL_D)
        self.process.expect(pexpect.EOF, timeout=30)
        self.process.close()
        assert self.process.exitstatus == 0


@pytest.fixture(autouse=True)
def run():
    history = [said("user", f"Ticket {number}: " + "語 word " * 40) for number in range(40)]
    return record_requests([[said("user", "A rule"), history[0]], history[:3], history], name="refunds")


def test_a_person_walks_and_diffs_a_record():
    screen = Screen("replay", "last")
    screen.wait_for("refunds · step 0/3 · event 0/6")
    screen.type("step-n\t", then=r"\(replay\) step-next")
    screen.type("\r", then="refunds · step 1/3")
    screen.type(UP, then=r"(?s)step-next.*\(replay\) step-next")
    screen.type("\r", then="refunds · step 2/3")
    screen.type("half a command", then="half a command")
    screen.type(CTRL_C, then=r"half a command\n\(replay\)")
    screen.type("diff\r", then=r"Tokens: 120 → 120 \(\+0\)")
    assert '- [user] "A rule" (left at step 2)' in screen.text
    assert len(re.findall(r'^\+ \[user\] "Ticket \d.*…" \(step 2\)$', screen.text, re.MULTILINE)) == 2
    assert "unknown command" not in screen.text
    screen.leave()

    again = Screen("replay", "last")
    again.wait_for("event 0/6")
    again.type(UP, then=r"\(replay\) diff")
    again.type(CTRL_C, then=r"diff\n\(replay\)")
    again.leave()


def test_only_long_output_goes_to_the_pager():
    screen = Screen("replay", "last", PAGER="wc -l")
    screen.wait_for("event 0/6")
    screen.type("context 1\r", then=r"(?s)A rule.*\(replay\)\n")
    screen.type("context 3\r", then=r"context 3\n\s*47\n")
    screen.leave()


def test_a_person_edits_in_their_editor_and_answers_a_tool_call(provider, chat):
    recorded(lambda: chat("Count the boxes."), name="boxes")
    provider.say(calls=[("call_1", "count", {"shelf": 1})])
    screen = Screen("replay", "boxes", EDITOR="sed -i s/boxes/crates/")
    screen.wait_for("event 0/2")
    screen.type("fork\r", then="fork at step 1 · 0 edits")
    screen.type("edit 0\r", then="fork at step 1 · 1 edit ")
    screen.type("continue\r", then=r"Its result \(Ctrl-D stops\):")
    screen.type("Seven.\r", then="You are now in the fork")
    screen.leave()
    messages = tm.load("boxes@1").turn(2).messages
    assert (messages[0].content, messages[-1].content) == ("Count the crates.", "Seven.")


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 2)])
def test_a_person_is_shown_a_strangers_command_and_asked(tmp_path, answer, status):
    timemachine("record", "--", sys.executable, "-c", "print('it' + ' ran')")
    screen = Screen("rerun", "last", XDG_STATE_HOME=str(tmp_path / "another user"))
    screen.wait_for(r"(?s)did not make the record.*Go on\? \[y/N\]")
    # Where the line wraps depends on the length of the interpreter's path.
    assert re.search(r"did not make the record.*print\(.*Go on", screen.text.replace("\n", ""))
    screen.process.sendline(answer)
    screen.process.expect(pexpect.EOF, timeout=30)
    screen.process.close()
    assert (screen.process.exitstatus, "it ran" in screen.process.before) == (status, not status)


def test_the_limit_is_a_red_line():
    history = [said("user", "word " * 30_000), said("assistant", "Read."), said("user", "Go on.")]
    record_requests([[said("system", "A rule."), *history[:n]] for n in (1, 3)])
    screen = Screen("replay", "last", "--limit", "100", PAGER="cat")
    screen.wait_for("event 0/4")
    screen.type("context 2\r", then="━━━ limit 100 tokens")
    assert screen.colour_of("━━━") == "red"
    screen.leave()


def test_an_experiment_asks_first_and_shows_its_progress(provider):
    record_eviction(provider)
    model, gate = provider.model, provider.gate()
    provider.queue(*[model] * 3, lambda request: gate.wait(20) and model(request))
    screen = Screen("replay", "run", PAGER="cat")
    screen.wait_for(r"\(replay\)")
    screen.type(f"why {FACT} --step 2 --expect eu-west-1 --concurrency 1\r", r"Go on\? \[y/N\]")
    assert provider.requests == []
    screen.type("y\r", r"━.* 3 calls · \$0")
    gate.set()
    screen.wait_for("is the cause")
    assert "━" not in screen.text
    screen.leave()
