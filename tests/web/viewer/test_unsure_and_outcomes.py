import pytest
from playwright.sync_api import expect

import context_time_machine as tm
from tests.support.fact_runs import FACT, RELATED, record_statuses
from tests.support.histories import random_session
from tests.support.pages import shows_step
from tests.support.records import timemachine


@pytest.mark.parametrize("where", ["server", "file"])
def test_an_unsure_stretch_has_its_own_mark_and_leads_to_its_passage(page, visit, where):
    run = record_statuses("++±±-")
    view = f"session/{run.id}/facts?fact={FACT}"
    if where == "server":
        visit(view)
    else:
        page.goto(f"{tm.export('last', facts=[FACT]).absolute().as_uri()}#/{view}")
    expect(page.locator(".verdict")).to_have_text(
        "Present at steps 1–2; unsure at steps 3–4; lost by step 5."
    )
    expect(page.get_by_role("list", name="Legend")).to_contain_text("± Unsure")
    expect(page.locator(".passage").last).to_contain_text(RELATED)
    page.get_by_role("link", name="± Unsure, steps 3–4").press("Enter")
    shows_step(page, 3)
    expect(page.locator(".sought mark")).to_have_text(RELATED)


def test_outcomes_are_listed_filtered_and_exported(page, visit):
    for name, flags in {
        "good": ["passed"],
        "bad": ["failed", "--label", "<b>late</b>"],
        "new": [],
    }.items():
        record_statuses("+", name=name)
        assert not flags or timemachine("outcome", name, *flags).returncode == 0
    visit()
    expect(page.locator(".outcome .clipped")).to_have_text(["failed · <b>late</b>", "passed"])
    page.get_by_label("Outcome", exact=True).select_option("failed")
    expect(page.locator(".session-name a")).to_have_text(["bad"])
    page.locator(".session-name a").click()
    expect(page.locator(".session-title")).to_contain_text("failed · <b>late</b>")
    page.goto(tm.export("good").absolute().as_uri())
    expect(page.locator(".session-title")).to_contain_text("Outcome: passed")


def test_an_exported_page_rebuilds_each_context_as_the_server_shows_it(page, visit):
    session = random_session(1)
    page.set_viewport_size({"width": 1366, "height": 8000})
    steps = (40, 7, 23, 24, 31)

    def rows_at(step):
        page.evaluate(
            "hash => { location.hash = hash }", f"#/session/{session.session_id}/timeline?step={step}"
        )
        shows_step(page, step)
        expect(page.locator(".context .row.reply")).to_be_visible()
        expect(page.locator(".context .skeleton")).to_have_count(0)
        return page.locator(".context .row").all_text_contents()

    visit(f"session/{session.session_id}/timeline?step=2")
    expect(page.locator(".since")).to_be_visible()
    served = [rows_at(step) for step in steps]
    page.goto(tm.export("last").absolute().as_uri())
    assert [rows_at(step) for step in steps] == served
