import hashlib

import pytest
import tiktoken

from context_time_machine.analysis.local_models import downloads
from context_time_machine.analysis.local_models.downloads import Unavailable
from context_time_machine.analysis.tokens.counting import VOCABULARIES, Vocabulary, find_or_download
from tests.support.provider import Response
from tests.support.records import record_requests, said, whole_session

TEXT = "Refunds över $500 <|endoftext|> need approval \ud83d"


def turn_without_usage(model, text=TEXT):
    run = record_requests([{"model": model, "messages": [said("user", text)]}], responses=[{"choices": []}])
    return whole_session(run).turn(1)


@pytest.mark.usefixtures("vocabulary")
@pytest.mark.parametrize(
    ("model", "encoding", "source"),
    [
        ("gpt-4o", "o200k_base", "counted"),
        ("openai/gpt-4", "cl100k_base", "counted"),
        ("claude-test", "o200k_base", "estimated"),
    ],
)
def test_messages_are_counted_with_the_models_encoding(model, encoding, source):
    turn = turn_without_usage(model)
    count = turn.messages[0].token_count
    assert count == len(tiktoken.get_encoding(encoding).encode(TEXT, disallowed_special=()))
    assert (turn.token_source, turn.total_tokens) == (source, count + 6)


@pytest.mark.usefixtures("vocabulary")
@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_text_is_split_as_tiktoken_splits_it(name):
    assert VOCABULARIES[name].pattern == tiktoken.get_encoding(name)._pat_str


@pytest.mark.usefixtures("vocabulary")
def test_a_long_unbroken_run_is_counted():
    assert turn_without_usage("gpt-4o", "a" * 400_000).messages[0].token_count == 50_000


def test_offline_with_no_vocabulary_counts_are_labelled_estimates():
    turn = turn_without_usage("gpt-4o", "abcd" * 10)
    assert (turn.messages[0].token_count, turn.token_source) == (10, "estimated")
    assert "offline" in turn.message_token_method


@pytest.fixture
def served(provider, monkeypatch):
    monkeypatch.delenv("TIMEMACHINE_OFFLINE")
    return Vocabulary(f"{provider.url}/vocabulary", hashlib.sha256(b"tokens").hexdigest(), "")


def test_a_vocabulary_is_downloaded_once(provider, served):
    provider.queue(Response([b"tokens"]))
    assert find_or_download(served) == find_or_download(served)
    assert find_or_download(served).read_bytes() == b"tokens"
    assert len(provider.requests) == 1


def test_offline_forbids_the_download(provider, served, monkeypatch):
    monkeypatch.setenv("TIMEMACHINE_OFFLINE", "1")
    with pytest.raises(Unavailable, match="offline"):
        find_or_download(served)
    assert provider.requests == []


@pytest.mark.parametrize("fault", ["checksum", "404", "timed out"])
def test_a_failed_download_says_why_and_is_not_tried_again(provider, served, fault, monkeypatch):
    if fault == "timed out":
        monkeypatch.setattr(downloads, "_SILENCE_SECONDS", 0.3)
    hold = provider.gate() if fault == "timed out" else None
    provider.queue(Response([b"other"], 404 if fault == "404" else 200, hold=hold))
    with pytest.raises(Unavailable, match=fault):
        find_or_download(served)
    with pytest.raises(Unavailable, match="try again"):
        find_or_download(served)
    assert len(provider.requests) == 1
