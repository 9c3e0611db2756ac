"""Which words of a text were removed or added."""

import re
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel

# Words, runs of space, and single marks; scripts written without spaces go by character.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|\s+|.", re.DOTALL)
# Exact word alignment takes time and memory in proportion to this product of the two lengths.
_MAX_WORD_PAIRS = 50_000**2


class Words(NamedTuple):
    change: Literal["same", "removed", "added"]
    text: str


def diff_words(before: str, after: str) -> list[Words]:
    """Without the added pieces these join into `before`; without the removed ones, into `after`."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    if len(old) * len(new) > _MAX_WORD_PAIRS:
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    pieces: list[Words] = []
    removed = added = ""
    opcodes = Indel.opcodes(old, new).as_list()
    for index, (change, a, a_end, b, b_end) in enumerate(opcodes):
        old_text, new_text = "".join(old[a:a_end]), "".join(new[b:b_end])
        # A space that two rewritten phrases happen to share would cut them into confetti.
        if change != "equal" or (old_text.isspace() and 0 < index < len(opcodes) - 1):
            removed, added = removed + old_text, added + new_text
        else:
            pieces += [Words("removed", removed), Words("added", added), Words("same", old_text)]
            removed = added = ""
    pieces += [Words("removed", removed), Words("added", added)]
    return [piece for piece in pieces if piece.text]
