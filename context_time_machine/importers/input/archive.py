"""The JSON files in a zip archive."""

import copy
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from context_time_machine.importers.input import documents
from context_time_machine.importers.input.compression import decompressed
from context_time_machine.importers.input.place import Place
from context_time_machine.importers.input.source import Source

_ZSTD = 93
# What zipfile raises for damage, a password, or a method that it does not know.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def is_archive(source: Source) -> bool:
    return source.head.startswith(b"PK\x03\x04")


class Archive:
    def __init__(self, file: zipfile.ZipFile, place: Place) -> None:
        self._file, self._place = file, place
        # Of two members with one name, the later is read.
        self.names = list(dict.fromkeys(file.namelist()))

    def value(self, name: str) -> Any:
        member, place = self._file.getinfo(name), self._place.within(f"the member {name[:200]!r}")
        if max(member.file_size, member.compress_size) > documents.MAX_BYTES:
            raise place.error(f"is larger than the limit of {documents.MAX_BYTES >> 20} MiB")
        try:
            data = self._zstd_data(member) if member.compress_type == _ZSTD else self._file.read(member)
            found = list(documents.documents_in(documents.text_of(io.BytesIO(data)), lambda line: None))
        except documents.Unreadable as problem:
            raise place.within(problem.args[0]).error(problem.args[1]) from None
        except _DAMAGE as error:
            raise place.error(f"cannot be unpacked ({error}); copy the file again") from None
        if len(found) != 1:
            raise place.error("does not hold one JSON value; copy the file again")
        return found[0].value

    def _zstd_data(self, member: zipfile.ZipInfo) -> bytes:
        """Inspect writes a large member as several frames, of which zipfile would read only the first."""
        packed = copy.copy(member)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
        del packed.CRC
        with decompressed(io.BytesIO(self._file.read(packed))) as plain:
            data = plain.read(member.file_size)
        if zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile("its checksum is wrong")
        return data


@contextmanager
def opened(place: Place) -> Iterator[Archive]:
    with ExitStack() as stack:
        path = place.source.path
        # An archive that can be read where it is may be of any size.
        if not (path and path.is_file() and zipfile.is_zipfile(path)):
            path = stack.enter_context(place.source.plain_file())
        try:
            file = stack.enter_context(zipfile.ZipFile(path))
        except _DAMAGE:
            raise place.error("is a zip archive that is cut off or damaged; copy the file again") from None
        yield Archive(file, place)
