import random
import re
import subprocess
import sys
import threading

import pytest

from context_time_machine.common import user_patterns
from context_time_machine.common.errors import BadInput
from context_time_machine.common.user_patterns import PatternTooSlow, UserPattern

ENDLESS = r"(\w|\w\w)+\d"


@pytest.fixture(autouse=True)
def little_spare_time(monkeypatch):
    monkeypatch.setattr(user_patterns, "SPARE_SECONDS", 0.1)


def test_a_slow_pattern_is_an_error_that_names_it():
    with pytest.raises(PatternTooSlow, match=re.escape(f"the rule '{ENDLESS}' takes too long")):
        UserPattern(ENDLESS, role="the rule").matches("a" * 80)


def test_the_limit_covers_all_texts_and_all_matches():
    pattern = UserPattern(ENDLESS)
    with pytest.raises(PatternTooSlow):
        for _ in range(10_000):
            pattern.matches("a" * 17)
    with pytest.raises(PatternTooSlow):
        UserPattern(ENDLESS + r"|\.").spans(("a" * 17 + ".") * 3000)


def test_a_pattern_may_have_its_limit_for_each_text():
    pattern = UserPattern(ENDLESS, limit_each_text=True)
    with pytest.raises(PatternTooSlow):
        pattern.matches("a" * 80)
    assert not pattern.matches("a" * 15)


def test_a_sound_pattern_may_read_any_amount():
    pattern, text = UserPattern(r"\w+ \d+"), "the order was late " * 5000
    assert not any(pattern.matches(text) for _ in range(40))


def test_other_threads_run_during_a_match():
    turns, is_done = [], threading.Event()

    def count():
        while not is_done.wait(0.001):
            turns.append(1)

    threading.Thread(target=count).start()
    with pytest.raises(PatternTooSlow):
        UserPattern(ENDLESS).matches("a" * 80)
    is_done.set()
    assert len(turns) > 5


@pytest.mark.parametrize(
    "pattern",
    ["a{99999999}", "(?:(?:a?){999}){999}", "(" * 30 + "a" + ")+" * 30, "a" * 5000, "a|" * 300_000],
    ids=lambda pattern: pattern[:20],
)
def test_a_pattern_too_large_to_compile_is_refused(pattern):
    with pytest.raises(BadInput, match="too large"):
        UserPattern(pattern)


@pytest.mark.parametrize(
    "pattern", ["(", "a{2,1}", "(" * 5000, "a{99999999999}", "(?au)a", 5, re.compile(b"a")], ids=type
)
def test_what_is_no_pattern_is_refused(pattern):
    with pytest.raises(BadInput, match="not a regular expression"):
        UserPattern(pattern)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_pattern_and_its_flags_mean_what_they_do_to_re():
    rng = random.Random(0)
    parts = [*"aé.^$| ", r"\w", r"\b", "a+", "e{2}", "e{,2}", "{e}", "[[:alpha:]]", "[:]", r"\{", r"\\"]
    for _ in range(500):
        flags = sum(flag for flag in (re.I, re.M, re.S, re.X, re.A) if rng.random() < 0.3)
        given = re.compile("".join(rng.choices(parts, k=3)), flags)
        text = "".join(rng.choices([*"aAéÉe \n:\\", "{e}", "a]"], k=30))
        expected = [match.span() for match in given.finditer(text) if match[0]]
        assert UserPattern(given).spans(text) == expected, given
        assert UserPattern(UserPattern(given).spelled).spans(text) == expected, given


def test_the_engine_loads_only_for_a_pattern():
    code = "import sys, context_time_machine.common.user_patterns; sys.exit('regex' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
