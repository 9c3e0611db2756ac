import re

import pytest
from playwright.sync_api import expect

import context_time_machine as tm
from tests.support.busy_run import record_busy_run
from tests.support.pages import button


@pytest.mark.parametrize("where", ["server", "file"])
def test_system_calls_follow_their_tool(page, visit, provider, chat, where):
    run = record_busy_run(provider, chat, pages=9)
    if where == "server":
        visit(f"session/{run.id}/timeline")
    else:
        page.goto(tm.export(run.id).absolute().as_uri())
    rows = page.locator(".row.system_calls")
    expect(rows).to_contain_text(["1 before the first step", "12 by deploy", "1 outside tools"])
    calls = rows.nth(1).locator(".system-call")
    expect(calls).to_have_count(8)
    expect(rows.nth(1).locator(".bad")).to_have_text(
        [re.compile(r"runfalse '<img src=x .*exit 1 · \S+s"), re.compile(r"httpGET .*/status.*HTTP 503")]
    )
    expect(page.locator(".context img")).to_have_count(0)
    button(page, "Show all 12").click()
    expect(calls.last).to_have_text("writepage-8")
