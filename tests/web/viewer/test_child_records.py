import json

from playwright.sync_api import expect

import context_time_machine as tm
from tests.support.records import record_requests, said


def test_a_child_is_shown_under_its_run_and_deleted_with_it(page, visit):
    run, child = (record_requests([[said("user", "Hi")]], name=name) for name in ("run", "worker"))
    metadata = child.path / "metadata.json"
    changes = {"spawned_by": run.id, "missed_calls": ["Bedrock Converse"]}
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | changes))
    (run.path / "notes.txt").write_text("Mine.")
    visit()
    expect(page.locator(".session-line[data-depth='1']")).to_contain_text(
        "child process · missed model calls: Bedrock Converse"
    )
    page.get_by_role("button", name="Delete run").click()
    expect(page.get_by_role("dialog")).to_contain_text("for good, with its 1 child record. Its forks stay.")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_role("note")).to_contain_text("notes.txt")
    assert (tm.sessions(), (run.path / "notes.txt").exists()) == ([], True)
