"""Files that are compressed with gzip or zstd."""

import gzip
import lzma
import random
import tarfile
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.importers.input import documents
from context_time_machine.importers.input.compression import zstd
from tests.support.logs import chat, contexts_of, write_json, write_lines

each_compression = pytest.mark.parametrize("compress", [gzip.compress, zstd.compress], ids=["gzip", "zstd"])


def written(name, data):
    Path(name).write_bytes(data)
    return name


@each_compression
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_compressed_file_is_the_same_run_whatever_it_is_called(compress, encoding):
    plain = write_json("run.json", chat(3))
    packed = tm.load(written("packed.json", compress(plain.read_text().encode(encoding))))
    assert packed.session_id == tm.load(plain).session_id
    assert contexts_of(packed) == contexts_of(tm.load(plain))


@each_compression
def test_parts_that_were_appended_are_all_read(compress):
    lines = write_lines("run.jsonl", chat(3)).read_bytes().splitlines(keepends=True)
    assert tm.load(written("run.z", b"".join(map(compress, lines)))).turn_count == 3


def test_zstd_may_open_with_a_frame_to_skip():
    packed = zstd.compress(write_json("run.json", chat(2)).read_bytes())
    assert tm.load(written("run.zst", b"\x50\x2a\x4d\x18\x04\0\0\0size" + packed)).turn_count == 2


@each_compression
def test_a_cut_archive_is_never_read_as_a_shorter_run(compress):
    packed = compress(write_lines("run.jsonl", chat(3000)).read_bytes())
    for length in [*random.Random(1).sample(range(10, len(packed)), 8), len(packed) - 1]:
        with pytest.raises(tm.TimeMachineError, match=r"cut\.z: the (gzip|zstd) data is cut off"):
            tm.load(written("cut.z", packed[:length]))


@each_compression
def test_a_corrupt_archive_is_named_as_one(compress):
    packed = compress(write_lines("run.jsonl", chat(30)).read_bytes())
    with pytest.raises(tm.TimeMachineError, match=r"bad\.z: the (gzip|zstd) data cannot be unpacked"):
        tm.load(written("bad.z", packed[:4] + b"\xff" * 20 + packed[24:]))


@each_compression
def test_the_limit_on_size_is_for_the_unpacked_bytes(compress, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 2 << 20)
    for opening in (b'{"messages": "', b""):
        with pytest.raises(tm.TimeMachineError, match="larger than the limit"):
            tm.load(written("bomb.z", compress(opening + b"a" * (8 << 20))))


def test_a_tar_archive_is_named():
    with tarfile.open("logs.tgz", "w:gz") as archive:
        archive.add(write_json("run.json", chat(1)))
    with pytest.raises(tm.TimeMachineError, match="is a tar archive"):
        tm.load("logs.tgz")


def test_another_compression_is_named():
    with pytest.raises(tm.TimeMachineError, match="compressed with xz"):
        tm.load(written("run.xz", lzma.compress(b"[]")))
