"""A printed command gives back its words, to a real shell and to ours."""

import os
import subprocess

from hypothesis import example, given
from hypothesis import strategies as st

from context_time_machine.common import command_lines

WORDS = st.lists(st.text(st.sampled_from("a1 -'\"\\$`!*#;\n\t\r\x1b\x85é😀\u2028\udce9")), min_size=1)


@given(WORDS)
@example(["$'a'", "", "ends in a newline\n", "\\x41\n"])
def test_any_words_make_one_line_that_splits_into_them(words):
    line = command_lines.join(words)
    assert line.isprintable() and command_lines.split(line) == words
    printed = subprocess.run(["bash", "-c", rf"printf '%s\0' {line}"], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == list(map(os.fsencode, words))
