import io

from rich.console import Console

from context_time_machine.cli.terminal import Terminal
from context_time_machine.cli.views.text import line, table
from context_time_machine.reports.blocks import ASIDE, STRONG


def test_a_terminal_prints_a_table_as_rich_would(monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    rows = [[("日本", "red"), "1", ""], ["\x1b[2J", ("22", ASIDE), ("x", "green")]]
    lines = [*table(["a", "b", "c"], rows, right=range(1, 2)), line(("long " * 60, STRONG))]
    assert [each.plain for each in lines[:3]] == ["a         b  c", "日本      1", "\\x1b[2J  22  x"]
    ours, expected = Screen(), Screen()
    Terminal(ours).show(lines)
    for each in lines:
        Console(file=expected, force_terminal=True, highlight=False).print(each)
    assert ours.getvalue() == expected.getvalue() and "\x1b[31m" in ours.getvalue()
