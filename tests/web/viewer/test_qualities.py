import queue
import re
import webbrowser

import pytest
from playwright.sync_api import expect

import context_time_machine as tm
from context_time_machine.web.server import browser_at
from tests.support import replies
from tests.support.pages import button, link, shows_step
from tests.support.provider import failure
from tests.support.records import ROOT, record_requests, said

AXE = ROOT / "viewer/node_modules/axe-core/axe.min.js"


def test_a_run_grows_on_screen(provider, chat, page, visit):
    visit()
    with pytest.raises(Exception, match="too long"), tm.record("live"), tm.agent("main"):
        link(page, "live").click()
        expect(page.get_by_text("No steps yet")).to_be_visible()
        for step in (1, 2, 3):
            chat(f"Question {step}")
            expect(page.locator(".context")).to_contain_text(f"Question {step}")
        page.keyboard.press("ArrowLeft")
        provider.queue(failure(400, "too long"))
        chat()
    expect(page.locator(".top-bar .badge")).to_have_text("failed")
    expect(page.get_by_role("option").last).to_contain_text(re.compile("too long.*error"))
    shows_step(page, 2)
    button(page, "Details").click()
    expect(page.get_by_role("dialog")).to_contain_text("in test_a_run_grows_on_screen")


def test_a_compaction_is_marked(page, visit):
    early = [
        said("system", "Rules."),
        said("user", "First thing."),
        said("assistant", "Hello"),
        said("user", "Second."),
    ]
    run = record_requests(
        [early, [early[0], said("user", "Summary of the talk so far: things."), said("user", "Third.")]]
    )
    visit(f"session/{run.id}/timeline")
    expect(page.get_by_role("option").last).to_contain_text("compaction")
    expect(page.locator(".since")).to_contain_text("3 left in a compaction")


@pytest.mark.parametrize("where", ["server", "file"])
def test_recorded_text_stays_text(page, visit, provider, where):
    markup = f"😀</script><!--<script>throw 1</script><img src='{provider.url}/a' onerror='throw 2'> needle"
    image = {"type": "image_url", "image_url": {"url": f"{provider.url}/b.png"}}
    message = said("user", [{"type": "text", "text": f"![c]({provider.url}/c) {markup}"}, image])
    run = record_requests([[message]], name=markup, responses=[replies.body("chat", markup)])
    if where == "server":
        visit()
        expect(page.locator(".session-name")).to_contain_text(markup)
        visit(f"session/{run.id}/facts?fact=needle")
    else:
        page.goto(tm.export(run.id, facts=["needle"]).absolute().as_uri())
        link(page, "Facts").click()
    page.locator(".passage").click()
    expect(page.locator("mark")).to_have_text("needle")
    expect(page.locator(".row.reply")).to_contain_text(markup)
    assert (page.locator("#app img, #app script").count(), provider.requests) == (0, [])


def test_ten_thousand_steps_are_drawn_and_fetched_a_few_at_a_time(page, visit):
    turns = [
        {"turn": n, "messages": [said("user", f"Ticket {n}."), said("assistant", f"Done {n}.")]}
        for n in range(1, 10_001)
    ]
    (stored,) = tm.SessionLoader().store({"turns": turns}, turns="deltas")
    sizes = []
    page.on(
        "response",
        lambda response: sizes.append((response.url, int(response.headers.get("content-length", 0)))),
    )
    visit(f"session/{stored.id}/timeline")
    expect(page.locator(".context")).to_contain_text("Ticket 10000.")
    for _ in range(40):
        page.keyboard.press("ArrowLeft")
    shows_step(page, 9960)
    page.get_by_role("region", name="Messages").press("Home")
    expect(page.locator("[data-position='0']")).to_contain_text("Ticket 1.")
    page.get_by_role("listbox").evaluate("list => { list.scrollTop = 4999 * 50 }")
    expect(page.locator("#step-4999")).to_contain_text("Done 5000.")
    assert page.locator("#app *").count() < 2000
    assert max(size for url, size in sizes if "/api/" in url and "overview" not in url) < 100_000


def test_the_token_is_asked_for_where_it_is_needed(demo, page, serve):
    server = serve()
    page.goto(f"{server.url}/#/session/demo-bad/fork")
    page.get_by_label("Token").fill(server.address)
    button(page, "Unlock").click()
    expect(button(page, "Continue from step 40")).to_be_enabled()
    page.reload()
    expect(button(page, "Continue from step 40")).to_be_enabled()


def test_the_opened_address_lasts_through_reloads_tabs_and_other_servers(demo, page, serve, monkeypatch):
    first, second = serve(), serve("--token", 'a+b&c="<d>#%41')
    opened = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    for server in (first, second):
        with browser_at(server.address):
            page.goto(opened.get(), wait_until="commit")
            expect(link(page, "demo-bad")).to_be_visible()
        assert page.url == f"{server.url}/"
    page.reload()
    expect(link(page, "demo-bad")).to_be_visible()

    tab = page.context.new_page()
    tab.goto(f"{first.url}/#/session/demo-bad/timeline")
    button(tab, "Export").click()
    with tab.expect_download() as download:
        button(tab, "Download").click()
    exported = download.value.path().read_text()
    assert ("demo-bad" in exported, first.token in exported) == (True, False)
    # A cookie would be sent to every other port.
    assert page.context.cookies() == []


def test_what_is_missing_is_said(demo, page, visit):
    visit("session/nope/timeline")
    expect(page.get_by_role("alert")).to_contain_text("no session with the id or name 'nope'")
    visit("session/demo-bad/timeline?step=99")
    expect(page.get_by_text("This session has no step 99, so step 40 is shown.")).to_be_visible()
    visit.server.stop()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("alert").first).to_contain_text("The server does not answer")


def test_the_theme_follows_the_system_until_it_is_chosen(page, visit):
    def is_dark():
        return (
            int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128
        )

    page.emulate_media(color_scheme="dark")
    visit()
    assert is_dark()
    button(page, "Switch to the light theme").click()
    page.reload()
    assert not is_dark()


def test_the_keyboard_alone_gets_from_the_list_to_a_passage(demo, page, visit):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {target}")

    visit()
    for name in ("demo-bad", "Facts"):
        tab_to(link(page, name))
        page.keyboard.press("Enter")
    tab_to(page.get_by_label("Facts to track"))
    page.keyboard.type("need approval\n")
    tab_to(page.locator(".segment.verbatim"))
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text("need approval")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_in_any_view(demo, page, visit, scheme):
    if not AXE.exists():
        pytest.skip("needs axe-core: run `make viewer` (see docs/development.md)")
    page.emulate_media(color_scheme=scheme)
    for view, sign in {
        "": ".session-name",
        "session/demo-bad/timeline?step=30": ".row.reply",
        "session/demo-bad/facts?fact=need approval": ".segment",
        "session/demo-bad/divergence?with=demo-good": ".cause",
        "session/demo-bad/fork": ".draft-line",
    }.items():
        visit(view)
        expect(page.locator(sign).first).to_be_visible()
        expect(page.locator(".waiting, [aria-busy=true]")).to_have_count(0)
        page.evaluate(AXE.read_text())
        found = page.evaluate("axe.run()")["violations"]
        assert [
            (each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"]) for each in found
        ] == [], view
