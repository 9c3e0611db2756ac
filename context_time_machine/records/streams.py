"""streams.jsonl: the bodies of streamed replies, in pieces written while they arrive.

Server-sent events repeat a long envelope around every token, so the pieces are compressed.
"""

import base64
import zlib

from context_time_machine.records.lines import LineWriter

_SHORT_PIECE = 16 << 10


def append_piece(lines: LineWriter, call: int, piece: bytes) -> None:
    # Clearing zlib's usual tables takes longer than compressing a short piece.
    window_bits, memory_level = (11, 3) if len(piece) < _SHORT_PIECE else (zlib.MAX_WBITS, zlib.DEF_MEM_LEVEL)
    compressor = zlib.compressobj(1, zlib.DEFLATED, window_bits, memory_level)
    packed = base64.b64encode(compressor.compress(piece) + compressor.flush())
    lines.append_numbered(b'"call":%d,"zlib":"%b"' % (call, packed))
