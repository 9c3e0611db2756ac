"""System calls in exported files."""

import pytest

import context_time_machine as tm
from tests.support.busy_run import record_busy_run


def test_markdown_lists_all_but_reads(provider, chat):
    text = tm.export(record_busy_run(provider, chat, pages=100).id, format="markdown").read_text()
    section = text.partition("## System calls")[2].partition("## Timeline")[0]
    assert "- **Step 1:** `write account-4417.txt` by `deploy`" in section
    assert "by `deploy` → `HTTP 503`" in section and "`remove account-4417.txt`" in section
    assert "… 85 more" in section and "leaves out 1 read" in section and "\x1b" not in section


def test_json_keeps_them(provider, chat):
    run = record_busy_run(provider, chat)
    original, loaded = tm.load(run.id), tm.load(tm.export(run.id, format="json", redact=["absent"]))
    assert len(loaded.system_calls) == 5
    assert [each.to_dict() for each in loaded.system_calls] == [
        each.to_dict() for each in original.system_calls
    ]


@pytest.mark.parametrize("format", ["html", "markdown", "json"])
def test_redact_reaches_them(provider, chat, format):
    run = record_busy_run(provider, chat)
    assert "account-4417" in tm.export(run.id, format=format).read_text()
    masked = tm.export(run.id, format=format, redact=[r"account-\d+", "onerror='throw"]).read_text()
    assert "account-4417" not in masked and "onerror='throw" not in masked and "status?of=[masked:" in masked
