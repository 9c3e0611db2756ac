import re

from playwright.sync_api import expect

import context_time_machine as tm
from tests.support.pages import assert_whole_context, button, link, shows_step

RULE = "Refunds over $500 need approval"


def test_sessions(demo, page, visit):
    visit()
    rows = page.locator(".session-line:not(.heading)")
    expect(rows).to_contain_text(
        [re.compile(f"{name}.*completed.*40 steps") for name in ("demo-bad", "demo-good")]
    )
    assert "token" not in page.url

    page.get_by_label("Search sessions").fill("whole history")
    expect(rows).to_have_count(1)
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No session matches")).to_be_visible()
    visit()
    for name in ("demo-bad", "demo-good"):
        page.get_by_label(f"Compare {name}").check()
    button(page, "Compare").click()
    expect(page.get_by_text("The runs part at step 30")).to_be_visible()

    page.go_back()
    button(page, "Delete demo-good").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert len(tm.sessions()) == 2
    button(page, "Delete demo-good").click()
    button(page, "Delete").click()
    expect(rows).to_have_count(1)
    assert [each.name for each in tm.sessions()] == ["demo-bad"]


def test_timeline(demo, page, visit):
    session = tm.load("demo-bad")
    visit()
    link(page, "demo-bad").click()
    shows_step(page, 40)
    expect(
        page.get_by_text(f"{len(tm.TokenAnalyzer().analyze_session(session).evictions)} evictions")
    ).to_be_visible()
    for key, step in (("ArrowLeft", 39), ("Home", 1), ("ArrowDown", 2), ("Shift+ArrowRight", 12), ("]", 30)):
        page.keyboard.press(key)
        shows_step(page, step)
    selected = page.get_by_role("option", selected=True)
    expect(selected).to_be_in_viewport()
    expect(selected).to_contain_text(
        re.compile(f"30issue_refund.*{session.turn(30).total_tokens:,}.*tool call.*main.*eviction")
    )
    expect(selected.get_by_role("img")).to_have_accessible_name(
        re.compile(r"System \d+, Tool definitions \d+, History")
    )

    page.locator("#step-27").click()
    shows_step(page, 28)
    chart = page.get_by_role("slider").bounding_box()
    page.mouse.click(chart["x"] + 45, chart["y"] + 40)
    shows_step(page, 1)
    expect(page.locator(".tooltip")).to_contain_text("Step 1")
    page.get_by_label("Step", exact=True).fill("17")
    page.keyboard.press("Enter")
    shows_step(page, 17)
    expect(page).to_have_url(re.compile("step=17"))
    page.reload()
    shows_step(page, 17)


def test_context(demo, page, visit):
    turn = tm.load("demo-bad").turn(30)
    visit("session/demo-bad/timeline?step=30")
    expect(page.locator(".row.reply")).to_be_in_viewport()
    expect(page.locator(".row.reply")).to_contain_text(turn.reply[0].content)
    expect(page.locator(".context-head")).to_contain_text(
        re.compile("recorded.*Since step 29.*2 came.*2 left")
    )
    call, result = (page.locator(f"[data-position='{at}']").bounding_box() for at in (56, 57))
    assert (call["y"], call["x"] < result["x"]) == (result["y"], True)
    assert_whole_context(page, turn)

    page.get_by_role("button", name="2 left").click()
    expect(page.locator(".row.left")).to_be_in_viewport()
    expect(page.locator(".row.left")).to_contain_text(RULE)
    link(page, "Read in step 29").click()
    expect(page.locator(".sought")).to_be_in_viewport()
    expect(page.locator(".sought")).to_contain_text(RULE)

    button(page, "Raw request").click()
    expect(page.get_by_role("region", name="Raw request")).to_contain_text('"role": "system"')
    button(page, "Simulate a limit").click()
    page.get_by_label("Limit, in tokens").fill("900")
    page.keyboard.press("Enter")
    button(page, "Raw request").click()
    expect(page.locator(".context-head .badge")).to_have_text("simulated")
    expect(page.locator(".chart .limit")).to_contain_text("limit 900")
    button(page, "Go to the limit").click()
    expect(page.locator(".row.limit")).to_contain_text("Limit of 900 tokens")


def test_facts(demo, page, visit):
    visit("session/demo-bad/facts")
    page.get_by_label("Facts to track").fill(f"{RULE}\nThe moon is cheese")
    page.keyboard.press("Enter")
    page.reload()
    rule = page.get_by_role("region", name=RULE)
    expect(rule.locator(".segment")).to_contain_text(["Present, steps 1–29", "Absent, steps 30–40"])
    expect(rule.locator(".event")).to_contain_text(["Step 1Entered", "Step 30Left; its message was dropped"])
    expect(page.get_by_role("region", name="The moon is cheese")).to_contain_text("Never present")

    rule.locator(".segment.verbatim").click()
    shows_step(page, 15)
    expect(page.locator("mark")).to_have_text(RULE)
    expect(page.locator("mark")).to_be_in_viewport()
    link(page, "Facts").click()
    button(page, "Stop tracking The moon is cheese").click()
    page.get_by_label("Regular expression").check()
    page.get_by_label("Facts to track").fill(r"A-11[23]")
    button(page, "Track").click()
    expect(page.locator(".verdict")).to_contain_text(["Present at steps 1–29", "Present at steps 35–40"])


def test_divergence(demo, page, visit):
    visit("session/demo-bad/divergence")
    page.get_by_label("Session B").select_option(tm.load("demo-good").session_id)
    expect(page.get_by_text("Cause: eviction", exact=True)).to_be_visible()
    expect(page.get_by_role("listbox").get_by_role("option", selected=True)).to_contain_text(
        re.compile("3030.*they part")
    )
    expect(page.locator(".side-row", has_text=RULE)).to_contain_text(re.compile("Not in A.*only in B"))
    page.get_by_text("calls differ").click()
    page.get_by_role("region", name="Messages side by side").press("End")
    expect(page.locator(".sides del").last).to_have_text("issue_refund")
    expect(page.locator(".sides ins").last).to_have_text("request_approval")
    page.get_by_label("Show all messages").check()
    expect(page.locator(".fold")).to_have_count(0)


def test_fork(demo, page, visit):
    visit("session/demo-bad/timeline?step=39")
    link(page, "Fork here").click()
    button(page, "Drop message 1").click()
    expect(page.locator(".draft-line.removed")).to_contain_text("A-104")
    expect(button(page, "Keep message 1")).to_be_focused()
    button(page, "Undo drop 1").click()
    page.get_by_label("Ask the model directly").check()
    page.reload()
    expect(page.get_by_label("Ask the model directly")).to_be_checked()
    page.get_by_label("Run the agent").check()
    button(page, "Restore a lost message").click()
    page.get_by_label("Search lost messages").fill("starts today")
    button(page, "Restore message 1 of step 29").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.reload()
    expect(page.locator(".draft-line.added")).to_contain_text(RULE)

    button(page, "Continue from step 39").click()
    expect(page.get_by_text("The replies first differ at step 39")).to_be_visible()
    expect(page.get_by_role("region", name="Live steps").get_by_role("link")).to_contain_text(
        ["request_approval", "manager"]
    )
    link(page, "Compare with its parent").click()
    expect(page.get_by_text("The runs part at step 39")).to_be_visible()
    link(page, "Sessions").click()
    expect(page.locator(".session-line[data-depth='1']")).to_contain_text(
        re.compile("demo-bad@39.*fork at step 39")
    )


def test_an_exported_page_opens_offline(demo, page, visit):
    visit(f"session/demo-bad/facts?fact={RULE}&step=39")
    button(page, "Export").click()
    page.get_by_label("Also mask").fill("desk lamp")
    with page.expect_download() as download:
        button(page, "Download").click()
    path = download.value.path().rename(download.value.path().with_suffix(".html"))
    visit.server.stop()
    page.goto("about:blank")
    page.requests.clear()
    page.context.set_offline(True)

    page.goto(path.as_uri())
    assert_whole_context(page, tm.load("demo-bad").turn(39))
    link(page, "Facts").click()
    page.locator(".passage").last.click()
    shows_step(page, 29)
    expect(page.locator("mark")).to_have_text(RULE)
    expect(page.locator("[data-position='3']")).to_contain_text("Ticket: my [masked:")
    assert page.requests == [path.as_uri()]
