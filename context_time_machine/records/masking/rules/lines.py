"""What tools put before the lines of a file, as parts of patterns."""

# The file's name and the line's number, as `cat -n` and `grep -n` give them, a diff's mark, and the indent.
LINE_MARKS = r"(?:[\w./-]{1,100}?[:-]\d++[:-]|[ \t]*+\d++[\t→:|-])?(?:\+|-(?![ ]\S)|-(?=[ ]-[ ]))?[ \t]*+"
# From the end of a value to the start of the next line's, past a comment.
NEXT_LINE = rf"""(?:[ ]{{1,80}}+(?:(?:\#|//)[^\n"]{{0,200}}+)?)?\r?\n{LINE_MARKS}"""
