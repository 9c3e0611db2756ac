import pytest
from playwright.sync_api import expect

import context_time_machine as tm
from tests.support.editing_agent import asking_for, record_edits
from tests.support.pages import button, shows_step

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("where", ["server", "file"])
def test_a_steps_files_and_their_diffs_are_shown_as_text(page, visit, provider, where):
    run = record_edits(provider, f"echo '{MARKUP}' > '{MARKUP}'; seq 1000 > long", "true")
    view = f"session/{run.session_id}/timeline?step=1"
    if where == "server":
        visit(view)
    else:
        page.goto(f"{tm.export('last', files=True).absolute().as_uri()}#/{view}")
    button(page, "2 files changed").click()
    diff = page.get_by_role("region", name="Diff")
    expect(diff.locator(".added")).to_have_text([f"+{MARKUP}"])
    expect(page.locator(".context img")).to_have_count(0)
    page.locator("button.file", has_text="long").click()
    expect(diff.locator(".added").first).to_have_text("+1")
    diff.evaluate("list => list.scrollTop = list.scrollHeight")
    expect(diff.locator(".added").last).to_have_text("+1000")
    page.keyboard.press("ArrowRight")
    shows_step(page, 2)
    expect(page.get_by_text("No file changed in this step.")).to_be_visible()


def test_a_fork_says_what_will_run_and_then_how_its_files_differ(page, provider, visit):
    run = record_edits(provider, "touch a")
    provider.model = asking_for(["touch b"])
    visit(f"session/{run.session_id}/fork?step=1")
    expect(page.locator(".go")).to_contain_text("tools run for real")
    expect(page.locator(".go")).to_contain_text("a private copy")
    button(page, "Continue from step 1").click()
    expect(page.get_by_role("region", name="Files").locator(".line")).to_have_text(["deleted a", "added b"])
