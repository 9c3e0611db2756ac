"""streams.jsonl: the bodies of streamed replies, in pieces written while they arrive.

Server-sent events repeat a long envelope around every token, so the pieces are compressed.
"""

import struct
import zlib
from binascii import b2a_base64

from context_time_machine.records.format.lines import LineWriter

_SHORT_PIECE = 16 << 10
# Such as a reply's last event or two, which repeat too little to be worth compressing.
_TINY_PIECE = 512
# zlib's header, and that of one last block which holds its bytes as they are.
_STORED = b"\x78\x01\x01"


def append_piece(lines: LineWriter, call: int, piece: bytes) -> None:
    packed = b2a_base64(_as_zlib(piece), newline=False)
    lines.append_numbered(b'"call":%d,"zlib":"%b"' % (call, packed))


def _as_zlib(piece: bytes) -> bytes:
    size = len(piece)
    if size < _TINY_PIECE:
        return _STORED + struct.pack("<HH", size, size ^ 0xFFFF) + piece + zlib.adler32(piece).to_bytes(4)
    # Clearing zlib's usual tables takes longer than compressing a short piece.
    window_bits, memory_level = (13, 4) if size < _SHORT_PIECE else (zlib.MAX_WBITS, zlib.DEF_MEM_LEVEL)
    compressor = zlib.compressobj(1, zlib.DEFLATED, window_bits, memory_level)
    return compressor.compress(piece) + compressor.flush()
