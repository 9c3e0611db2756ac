"""What is new in a message that an agent builds anew at each step, such as a prompt with a scratchpad."""

import re
from itertools import groupby

from context_time_machine.history.messages import HistoryMessage
from context_time_machine.history.shared_list import common_length

# In characters: a text that is shorter costs less to repeat than to refer to.
WORTH_A_REFERENCE = 200

_WORD = re.compile(r"[^\s,\u3002]+|.", re.DOTALL)


def is_rewrite(old: HistoryMessage, new: HistoryMessage) -> bool:
    if old.role is not new.role or new.is_tool_result:
        return False
    kept = len(new.spoken) - sum(map(len, lost_and_gained(old.spoken, new.spoken)[1]))
    return kept > max(WORTH_A_REFERENCE, len(old.spoken) / 2)


def lost_and_gained(old: str, new: str) -> tuple[list[str], list[str]]:
    """Unbroken stretches of each text."""
    if new.startswith(old):
        return [], _not_in(new[len(old) :], "")
    middles = _middles(old.splitlines(keepends=True), new.splitlines(keepends=True))
    lost, gained = _not_in(*middles), _not_in(*middles[::-1])
    if len(lost) == len(gained) == 1:
        # One long line may hold it all.
        went, came = _middles(_WORD.findall(lost[0]), _WORD.findall(gained[0]))
        if len(gained[0]) - len(came) > WORTH_A_REFERENCE:
            return _not_in(went, ""), _not_in(came, "")
    return lost, gained


def _middles(old: list[str], new: list[str]) -> tuple[str, str]:
    """Without what both begin with and what both end with."""
    start = common_length(old, 0, new, 0)
    end = common_length(old[start:][::-1], 0, new[start:][::-1], 0)
    return "".join(old[start : len(old) - end]), "".join(new[start : len(new) - end])


def _not_in(text: str, other: str) -> list[str]:
    """A few lines that both have stay in, since they may have been said again."""
    known, stretches = set(other.splitlines()), [""]
    for is_known, lines in groupby(text.splitlines(keepends=True), lambda line: line.rstrip("\r\n") in known):
        stretch = "".join(lines)
        if is_known and len(stretch) > WORTH_A_REFERENCE:
            stretches.append("")
        else:
            stretches[-1] += stretch
    return [stretch for stretch in stretches if stretch.strip()]
