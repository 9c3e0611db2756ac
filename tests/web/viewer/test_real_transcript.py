import json
import re

from playwright.sync_api import expect

import context_time_machine as tm
from tests.support.pages import assert_whole_context, button, drop_file, link, shows_step
from tests.support.stories import Model


def test_it_is_dropped_on_an_empty_store_and_opened(public_data, page, visit):
    path = max((public_data / "claude_code").iterdir(), key=lambda each: each.stat().st_size)
    visit()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    drop_file(page, "notes.txt", "Not a run")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt")
    drop_file(page, path.name, path.read_text())
    expect(page.locator(".session-line").last).to_contain_text(re.compile("from claude code.*170 steps"))
    link(page, tm.load("last").name).first.click()
    shows_step(page, 170)


def test_timeline_and_context(transcript, page, visit):
    failed = next(turn for turn in transcript.turns if any(run.error for run in turn.tool_runs))
    visit(f"session/{transcript.session_id}/timeline?step=1")
    expect(page.locator(".chart-panel .legend")).to_contain_text(re.compile(r"\d+ errors"))
    page.keyboard.press("]")
    expect(page.get_by_role("listbox").get_by_role("option", selected=True)).to_contain_text(
        re.compile(f"{failed.agent_name}.*error")
    )
    expect(page.locator(".context-head .badge")).to_have_text("reconstructed")
    assert_whole_context(page, failed)

    page.get_by_label("Agent").select_option("main")
    own = transcript.turns_of("main")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(len(own))

    turn, position, message = max(
        ((turn, at, each) for turn in own for at, each in enumerate(turn.messages)),
        key=lambda found: len(found[2].content),
    )
    visit(f"session/{transcript.session_id}/timeline?step={turn.turn_number}&message={position}")
    shown, ending = page.locator(f"[data-position='{position}']"), message.parts[-1].text.strip()[-60:]
    expect(shown).not_to_contain_text(ending)
    shown.get_by_role("button", name="Show all").last.click()
    expect(shown).to_contain_text(ending)


def test_facts_lead_to_a_passage_deep_in_a_long_message(transcript, page, visit):
    texts = list({each.content: None for turn in transcript.turns for each in turn.messages})
    phrases = (each for text in texts for each in re.findall(r"\b[A-Z][a-z]+(?: [a-z]+){4}", text[3000:]))
    fact = next(each for each in phrases if not any(each.lower() in text[:3000].lower() for text in texts))
    visit(f"session/{transcript.session_id}/facts")
    page.get_by_label("Facts to track").fill(fact)
    button(page, "Track").click()
    first = tm.FactTracker().track(transcript, fact).intervals[0].first_step
    link(page, f"Step {first}").first.click()
    shows_step(page, first)
    expect(page.locator("mark")).to_have_text(fact, ignore_case=True)
    expect(page.locator("mark")).to_be_in_viewport()


def test_divergence_of_two_real_trials(public_data, page, visit):
    runs = json.loads((public_data / "tau_bench/gpt-4o-airline.json").read_text())
    a, b = tm.SessionLoader().store([each for each in runs if each["task_id"] == runs[0]["task_id"]][:2])
    expected = tm.DivergenceFinder().find(tm.load(a.id), tm.load(b.id))
    visit(f"session/{a.id}/divergence?with={b.id}")
    expect(page.locator(".parting")).to_contain_text(expected.summary)
    expect(page.locator(".cause").first).to_be_in_viewport()
    expect(page.locator(".sides ins").first).to_be_visible()


def test_a_direct_fork_is_edited_watched_and_compared(transcript, provider, page, visit):
    gate, model = provider.gate(), Model()
    provider.model = lambda request: gate.wait(30) and model(request)
    visit(f"session/{transcript.session_id}/fork?step=2")
    expect(page.get_by_label("Ask the model directly")).to_be_checked()
    button(page, "Edit message 0").click()
    expect(page.get_by_role("textbox", name="Text")).to_have_value(transcript.turn(2).messages[0].content)
    page.get_by_role("textbox", name="Text").fill("Do nothing at all.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".draft-line.changed")).to_contain_text("Do nothing at all.")
    button(page, "Model or parameter").click()
    page.get_by_label("Name or JSON path").fill("temperature")
    page.get_by_label("Value").fill("hot")
    button(page, "Apply").click()
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    page.keyboard.press("Escape")

    button(page, "Continue from step 2").click()
    expect(page.get_by_role("region", name="Live steps")).to_contain_text("waiting for the reply")
    link(page, "Timeline").click()
    link(page, "Watch or stop it").click()
    expect(button(page, "Stop")).to_be_visible()
    gate.set()
    expect(page.get_by_role("region", name="Replies")).to_contain_text("To us-east-2.")
    assert b"Do nothing at all." in provider.requests[0].raw
    link(page, "Compare with its parent").click()
    expect(page.locator(".sides")).to_contain_text("Do nothing at all.")


def test_its_exported_page(transcript, page):
    turn = transcript.turn(60)
    page.goto(tm.export(transcript.session_id, step=60).absolute().as_uri())
    assert_whole_context(page, turn)
    page.keyboard.press("ArrowRight")
    shows_step(page, 61)


def test_a_click_on_an_agents_bar_opens_a_step_of_that_agent(transcript, page, visit):
    visit(f"session/{transcript.session_id}/facts?fact=TypeScript")
    page.locator(".lane", has_text="Agent main").locator(".segment.verbatim").last.click()
    expect(page.locator("mark")).to_have_text("TypeScript", ignore_case=True)
    assert transcript.turn(int(page.locator(".context").get_attribute("data-step"))).agent_name == "main"
