"""A fact from step to step: where it enters, and why it leaves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.logs import call, chat, claude_line, result, session_of, shell, write_lines
from tests.support.records import as_json, record_requests, recorded, said, timemachine, whole_session

RULE = "Refunds over $500 need approval from a manager."
PROMPT, *TALK = chat(12)
LONG = "The quick brown fox jumps over the lazy dog. " * 600


def track(session, fact=RULE, **options):
    return tm.FactTracker().track(session, fact, **options)


def statuses(found):
    return [entry.status for entry in found.presence_entries]


def turns(found):
    return found.first_appeared_turn, found.last_present_turn, found.disappeared_at_turn


def test_a_rule_summarised_away_at_step_20_names_the_summary(api, provider, client):
    summary = "Summary of the conversation so far: we settled eighteen tickets."

    def agent():
        history = [said("user", RULE)]
        for step in range(1, 25):
            if step == 19:
                provider.say(summary)
                sdks.ask(
                    api, client, [said("user", f"Summarise this: {[each['content'] for each in history]}")]
                )
                history = [said("user", summary), *history[-2:]]
            else:
                provider.say(f"Settled {step}.")
                sdks.ask(api, client, history)
                history += [said("assistant", f"Settled {step}."), said("user", f"Ticket {step}")]

    run, _ = recorded(agent)
    found = track(whole_session(run))
    assert (found.agent, turns(found)) == ("main", (1, 18, 20))
    left = found.intervals[0].exit
    assert (left.step, left.reason, left.responsible.text, left.responsible.position) == (
        20,
        "summarised",
        summary,
        0,
    )
    assert [(each.agent, each.first_step, each.exit) for each in found.intervals[1:]] == [
        ("side-1", 19, None)
    ]
    assert turns(track(whole_session(run), agent="side-1")) == (19, 19, None)
    shown = timemachine("fact", "-s", run.id, "-f", RULE).stdout
    assert "- step 20: left; it was summarised away" in shown and summary in shown
    assert f"1 {'█' * 18}{'░' * 5} 24" in shown


def test_fact_and_why_both_call_a_rule_altered_if_its_summary_has_another_number():
    summary = said("user", f"Summary so far: {RULE.replace('500', '5,000')}")
    session = session_of([PROMPT, said("user", RULE), *TALK[1:5]], [PROMPT, summary, *TALK[4:7]])
    assert tm.why(session, 2, RULE).verdict == "altered"
    shown = shell(session, f"fact {RULE}")
    assert "x step 2: altered; a summary took its message's place" in shown and "summarised away" not in shown


@pytest.mark.usefixtures("embeddings")
def test_a_summary_that_keeps_the_plan_and_drops_its_completion_is_linked_to_the_repeated_call():
    fact = "The orders migration completed"
    migrate = [("c1", "migrate", {"table": "orders"})]
    task = said("user", "Please handle the release.")
    done = [
        task,
        call("c1", "migrate", '{"table": "orders"}'),
        result("c1", "Migrated the orders table: migration completed."),
    ]
    summary = said(
        "user", "Summary so far. Plan: run the orders migration to migrate the orders table, then deploy."
    )
    again = [summary, call("c2", "migrate", '{"table":"orders"}'), result("c2", "Error: duplicate column")]
    answers = [replies.body("chat", "", calls) for calls in (migrate, [("c", "look", {})], migrate, migrate)]
    contexts = [[PROMPT, *each] for each in ([task], done, [summary], again)]
    session = whole_session(record_requests(contexts, responses=answers))
    (interval,) = track(session, fact).intervals
    assert (interval.first_step, interval.exit.step, interval.exit.reason) == (2, 3, "summarised")
    (repeated,) = interval.exit.repeated_calls
    assert (repeated.name, repeated.earlier_step, repeated.steps) == ("migrate", 1, [3, 4])
    assert 'repeated migrate({"table": "orders"}) at steps 3–4, as at step 1' in shell(
        session, f"fact {fact}"
    )


def test_what_the_server_likely_truncated_was_sent_not_seen(api, client):
    run, _ = recorded(lambda: sdks.ask(api, client, f"{RULE} {LONG}"))
    (entry,) = track(whole_session(run)).presence_entries
    assert (entry.status, entry.is_present, entry.passage.text) == ("unknown", False, RULE)
    assert "sent, but perhaps not seen" in timemachine("fact", "-f", RULE).stdout


def test_results_that_the_server_cleared_are_unknown_and_the_rest_is_not():
    use = {"type": "tool_use", "id": "t", "name": "look", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "t", "content": "The vault code is 7731"}
    history = [said("user", RULE), said("assistant", [use]), said("user", [answer])]
    cleared = replies.body("anthropic") | {
        "context_management": {"applied_edits": [{"cleared_input_tokens": 9}]}
    }
    session = whole_session(
        record_requests([history, history], "anthropic", responses=[replies.body("anthropic"), cleared])
    )
    assert statuses(track(session, "vault code is 7731")) == ["verbatim", "unknown"]
    assert statuses(track(session)) == ["verbatim", "verbatim"]


def test_history_on_the_server_is_rebuilt_or_unknown_and_never_lost():
    answers = [replies.body("responses") | {"id": id} for id in ("resp_A", "resp_B")]
    answers[1]["output"].append({"type": "compaction", "encrypted_content": "xyz"})
    links = [{}, {"previous_response_id": "resp_A"}, {"previous_response_id": "resp_B"}]
    requests = [
        {"model": "m", "input": text} | link for text, link in zip([RULE, "two", "three"], links, strict=True)
    ]
    found = track(whole_session(record_requests(requests, "responses", responses=answers)))
    assert (statuses(found), turns(found)) == (["verbatim", "verbatim", "unknown"], (1, 2, None))
    assert (found.intervals[0].exit.reason, found.intervals[0].exit.doubt) == (
        "unknown",
        "an encrypted summary may have kept it",
    )
    assert statuses(track(whole_session(record_requests(requests[2:], "responses")))) == ["unknown"]


def test_a_log_without_its_prompt_cannot_rule_out_what_it_never_shows():
    lines = [claude_line("u", None, "user", RULE), claude_line("a", "u", "assistant", "Noted.")]
    session = tm.load(write_lines("log.jsonl", lines))
    assert statuses(track(session, "You are a coding assistant")) == ["unknown"]
    assert statuses(track(session)) == ["verbatim"]


PAGE = "Chapter one goes on at some length about shipping. " * 6


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (said("user", RULE), None, "dropped"),
        (said("user", PAGE + RULE), said("user", PAGE[:120]), "truncated"),
        (said("user", RULE + PAGE), said("user", PAGE), "truncated"),
        (said("user", f"{PAGE}{RULE} {PAGE}"), said("user", f"{PAGE}[truncated] {PAGE}"), "truncated"),
        (result("c", RULE + PAGE), result("c", "[old result removed]"), "truncated"),
        (
            result("c", '{"summary": 1} ' + PAGE + RULE),
            result("c", '{"summary": 1} Cha... [truncated]'),
            "truncated",
        ),
        (said("user", PAGE + RULE), said("user", f"{PAGE}Refunds over $5"), "truncated"),
        (said("user", PAGE + RULE + PAGE), said("user", PAGE[:90] + PAGE[-90:]), "truncated"),
        (said("system", PAGE + RULE), said("system", PAGE), "edited"),
        (said("system", f"{PAGE}Summary: {RULE}"), said("system", f"{PAGE}Summary: We met."), "summarised"),
        (said("user", RULE), said("user", RULE.replace("500", "800")), "edited"),
        (said("user", f"{PAGE}{RULE} {PAGE}"), said("user", f"{PAGE}Be kind to everybody. {PAGE}"), "edited"),
        (
            said("user", f"Summary: we met. {RULE}"),
            said("user", "Summary: we met. Then we had lunch."),
            "summarised",
        ),
    ],
)
def test_each_way_of_leaving_is_told_apart(before, after, reason):
    lead = [PROMPT, said("user", "Begin"), call("c")]
    found = track(session_of([*lead, before, *TALK[1:3]], [*lead, *filter(None, [after]), *TALK[1:5]]))
    left = found.intervals[0].exit
    assert (left.step, left.reason, left.held_by.position) == (2, reason, 3)
    assert (left.responsible.step, left.responsible.position) == (2 if after else 1, 3)


def test_a_notice_of_removal_is_no_summary():
    notice = said("system", "[3 earlier messages removed]")
    session = session_of([PROMPT, said("user", RULE), *TALK[1:5]], [PROMPT, notice, *TALK[3:7]])
    assert track(session).intervals[0].exit.reason == "dropped"


def test_an_edited_value_shows_both():
    session = session_of(
        [said("system", RULE), *TALK[:1]], [said("system", RULE.replace("500", "800")), *TALK[:3]]
    )
    assert statuses(track(session)) == ["verbatim", "altered"]
    assert 'the fact has "500"; this has "800"' in shell(session, f"fact {RULE}")


def test_a_tool_definition_leaves_by_an_edit_or_with_its_tool():
    def request(description, length):
        tools = [{"type": "function", "function": {"name": "refund", "description": description}}]
        return {"model": "m", "messages": [PROMPT, *TALK[:length]], "tools": tools * bool(description)}

    requests = [request(text, 1 + 2 * at) for at, text in enumerate([RULE, "Pays.", RULE, ""])]
    found = track(whole_session(record_requests(requests)))
    assert [(each.exit.reason, each.exit.responsible.name) for each in found.intervals] == [
        ("edited", "refund"),
        ("dropped", "refund"),
    ]


def test_a_summary_that_restates_the_fact_keeps_it(embeddings):
    summary = said("user", "Summary: a manager must approve refunds above $500.")
    session = session_of([PROMPT, said("user", RULE), *TALK[1:5]], [PROMPT, summary, *TALK[4:7]])
    found = track(session)
    assert (statuses(found), turns(found)) == (["verbatim", "paraphrase"], (1, 2, None))
    assert "~ step 2: is now a paraphrase" in shell(session, f"fact {RULE}")


@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_every_interval_is_reported(held):
    contexts = [[PROMPT, *[said("user", RULE)] * has, *TALK[: 1 + 2 * at]] for at, has in enumerate(held)]
    found = track(session_of(*contexts, agent_name="main"))
    assert [entry.is_present for entry in found.presence_entries] == held
    covered = [step for each in found.intervals for step in range(each.first_step, each.last_step + 1)]
    assert covered == [step for step, has in enumerate(held, 1) if has]
    for each, following in zip(found.intervals, [*found.intervals[1:], None], strict=False):
        assert each.returned_at == (following and following.first_step)
        assert (each.exit and each.exit.step) == (each.last_step + 1 if each.last_step < len(held) else None)


def test_steps_that_a_file_numbers_from_0_keep_their_numbers():
    session = tm.load(
        {"turns": [{"messages": [PROMPT, said("user", text)]} for text in (RULE, "next")]}, turns="snapshots"
    )
    assert turns(track(session)) == (0, 0, 1)
    assert "Present at step 0; lost at step 1." in shell(session, f"fact {RULE}")


def test_a_simulated_limit_evicts_and_says_that_it_is_simulated():
    run = record_requests(
        [[PROMPT, said("user", RULE), *chat(n, words=40)[2:-1]] for n in (1, 2, 6)], responses=[{}] * 3
    )
    found = as_json("fact", "-s", run.id, "-f", RULE, "--limit", 200)
    assert (found["disappeared_at_turn"], found["intervals"][0]["exit"]["simulated"]) == (3, True)


def test_with_no_match_the_nearest_passages_are_shown():
    session = session_of([PROMPT, said("user", "Lunch is at noon. Refunds are slow this week.")])
    assert track(session).nearest[0].passage.text == "Refunds are slow this week."
    assert "Nearest passages:" in shell(session, f"fact {RULE}")


def test_a_long_run_folds_its_bar_without_hiding_a_gap():
    contexts = [[PROMPT, *[said("user", RULE)] * (at != 151), said("user", f"q{at}")] for at in range(300)]
    shown = shell(session_of(*contexts, agent_name="main"), f"fact {RULE}", width=80)
    assert "█░█" in shown and "each mark is 5 steps" in shown and "+ step 153: came back" in shown


def test_the_command_and_the_shell_take_several_facts_and_flags():
    run = record_requests([[said("user", f"\x1b[31m[bold]{RULE}")]])
    one, other = as_json("fact", "--session", run.id, "--fact", r"\$\d+", "--fact", "zebra", "--regex")
    assert (one["first_appeared_turn"], other["first_appeared_turn"], one["method"]) == (1, None, "regex")
    assert {
        "turn",
        "turn_number",
        "is_present",
        "presence_score",
        "best_matching_message",
        "message_position",
    } <= one["presence_entries"][0].keys()
    typed = (
        r"""fact --regex '.*\$\d+' "--full" --agent main"""
        + "\nfact\nfact x --agent\nfact x --threshold high"
    )
    shown = timemachine("replay", input=typed).stdout
    assert shown.count("═══ Fact") == 2 and r"\x1b[31m[bold]Refunds" in shown and "\x1b" not in shown
    assert all(each in shown for each in ("the fact is missing", "--agent needs a value", "takes a number"))
    refused = timemachine("fact", "-f", "(", "--regex")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)


def test_a_record_with_no_steps_has_no_entries():
    found = track(whole_session(record_requests([])))
    assert (found.presence_entries, turns(found)) == ([], (None, None, None))
    assert "no steps" in timemachine("fact", "-f", "x").stdout
