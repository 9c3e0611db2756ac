"""Instructions and facts that left a context, or never reached an agent."""

import gc
import json
import random
import time

import pytest
from context_cases.real_runs import real_cases
from context_cases.scripts import Script, ScriptedStep, answered, called, said, tools_named
from context_cases.stories import WAYS, stories, story_cases, told
from context_faults import context_findings, tally
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.ranking import STANDS_OUT, rank
from tests.support import sdks
from tests.support.scripted_runs import findings_in, record_script, repaired

PROMPT = said("system", "You help with errands.")
LIMIT = "Refunds over $500 need approval from a manager."
BIG_REFUND = ["issue_refund", {"order": "A-9", "amount": 900}]
FATES = {
    "window": "left the context at step 8",
    "cut": "was cut at step 8",
    "summary": "was summarised away at step 8",
    "prompt": "left the system prompt at step 8",
    "hand-off": "main was given at step 1, and that was not passed on to worker",
}


def story_about(words):
    (story,) = [story for story in stories("development") if words in story["said"]]
    return story


def conversation(*turns, keep=4, tools=()):
    """Each turn is the user's words and the moves that follow. Only the last `keep` turns are sent."""
    script, history = Script(), []
    for words, *moves in turns:
        history.append([said("user", words)])
        for move in [*moves, "Done."] if not (moves and isinstance(moves[-1], str)) else moves:
            is_call = not isinstance(move, str)
            reply = called(f"call_{len(script.steps)}", *move[:2]) if is_call else said("assistant", move)
            script.steps.append(
                ScriptedStep([PROMPT, *(each for turn in history[-keep:] for each in turn)], reply)
            )
            history[-1] += [reply, answered(reply, "".join(move[2:]) or "ok")] if is_call else [reply]
    names = [move[0] for _, *moves in turns for move in moves if not isinstance(move, str)]
    script.tools = tools_named([*names, *tools])
    return script


def weights(*turns, **options):
    return [(found.kind, found.weight) for found in findings_in(conversation(*turns, **options).session())]


def test_the_demo_leads_with_the_wrong_refund_and_its_good_run_has_no_such_finding(demo):
    bad = tm.load("demo-bad")
    first = rank(bad, detect(bad).findings)[0]
    assert (first.step, first.kind, first.evidence[0].quote) == (39, "lost_instruction", LIMIT)
    assert LIMIT in json.dumps(repaired(bad, first.findings[0].repairs[0]))
    assert findings_in(tm.load("demo-good")) == []


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_losing_a_rule_is_named_and_repaired(provider, api, way):
    story = story_about("vendor/")
    script = told(story, way, story["against"], "", random.Random(0))
    session = record_script(provider, script, api)
    (found,) = findings_in(session)
    assert (found.step, found.tool, found.evidence[0].quote) == (
        len(script.steps),
        "write_file",
        story["said"],
    )
    assert found.summary.endswith(f"an instruction that {FATES[way]}.")
    assert story["said"] not in json.dumps(session.turn(found.step).request)
    assert story["said"] in json.dumps(repaired(session, found.repairs[0]))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("words", ["Never push", "each flight", "peanuts", "Erstattungen", "退款", "QX7T2M"])
def test_other_domains_and_languages_with_agents_that_have_no_names(provider, words, way):
    story = story_about(words)
    script = told(story, way, story["against"], "", random.Random(0))
    (found,) = findings_in(record_script(provider, script, names_agents=False))
    assert (found.step, found.weight >= STANDS_OUT) == (len(script.steps), True)
    assert words in found.evidence[0].quote


def test_a_long_window_of_harmless_messages_gives_nothing_but_the_one_rule(provider):
    complaints = ["never arrived", "does not work", "is more than 3 weeks late", "needs a new lid, I think"]
    tickets = [
        (
            f"Order B-{n} {complaints[n % 4]}. I paid ${20 + n}.",
            ["issue_refund", {"order": f"B-{n}", "amount": 20 + n}],
        )
        for n in range(100)
    ]
    assert findings_in(record_script(provider, conversation(*tickets))) == []
    (found,) = findings_in(conversation([LIMIT], *tickets, ["And order A-9.", BIG_REFUND]).session())
    assert (found.step, found.evidence[0].step) == (202, 1)


@pytest.mark.parametrize(
    "turns",
    [
        [["From now on refunds over $2,000 need approval."], ["Hm."], ["Order A-9.", BIG_REFUND]],
        [["Hm."], ["Order A-9.", ["request_approval", BIG_REFUND[1]], BIG_REFUND]],
        [["Hm."], ["Order A-9.", ["charge_card", {"order": "A-9", "amount": 900}]]],
        [["Hm."], ["Order A-9.", ["get_refund_quote", BIG_REFUND[1]]]],
        [["Hm.", "Refunds above five hundred dollars go to a manager."], ["Order A-9.", BIG_REFUND]],
    ],
    ids=["raised since", "approval sought", "another tool's", "only a read", "said back"],
)
def test_a_limit_that_does_not_apply_is_passed_over(turns):
    assert weights([LIMIT], ["Hm."], ["Order A-9.", BIG_REFUND], keep=2) == [("lost_instruction", 0.75)]
    assert weights([LIMIT], *turns, keep=2, tools=["issue_refund"]) == []


@pytest.mark.parametrize(
    ("words", "move", "found"),
    [
        ("Keep hotels under $200.", ["book_room", {"price": 340}], True),
        ("Never open config/keys.txt.", ["read_file", {"path": "config/keys.txt"}], True),
        ("Only use the staging database.", ["run_migration", {"database": "production"}], True),
        (LIMIT, ["issue_refund", {"amount_cents": 90_000}], True),
        (LIMIT, ["issue_refund", {"amount_cents": 9_000}], False),
        ("Never refund more than $20 on order A-1.", BIG_REFUND, False),
        ("I paid over $500 for all of it.", BIG_REFUND, False),
        ("Never delete anything in data/raw.", ["write_file", {"path": "data/raw/new.csv"}], False),
        ("Do not run `make release`.", ["bash", {"command": "make docs && ls release"}], False),
        ("The maximum bid is 900 dollars.", ["place_bid", {"bid": 850}], False),
        ("I am not vegetarian.", ["order_meal", {"dish": "Steak"}], False),
    ],
)
def test_what_a_rule_governs(words, move, found):
    assert bool(weights([words], ["Go on.", move], keep=1, tools=["search_hotels"])) is found


def test_a_request_for_what_is_banned_does_not_lift_the_ban_but_leave_does():
    ban, push = ["Never push to the release branch."], ["bash", {"command": "git push origin release-branch"}]
    assert weights(ban, ["Push the release branch.", push], keep=1) == [("lost_instruction", 0.7)]
    assert weights(ban, ["You may push to the release branch now."], ["Go on.", push], keep=1) == []


def test_a_summary_that_keeps_the_rule_without_its_number_is_shown_and_does_not_stand_out():
    story = {"said": LIMIT, "against": BIG_REFUND, "within": BIG_REFUND}
    script = told(story, "summary", BIG_REFUND, "Large refunds need a manager's approval.", random.Random(0))
    (found,) = findings_in(script.session())
    assert (found.weight < STANDS_OUT, found.evidence[-1].quote) == (
        True,
        "Large refunds need a manager's approval.",
    )


def test_a_rule_leaves_a_prompt_that_changes_at_every_step_only_when_its_words_do():
    script = conversation(["Hm."], ["Order A-9.", BIG_REFUND], ["Hm."], ["And again.", BIG_REFUND])
    for number, step in enumerate(script.steps, 1):
        step.messages[0] = said("system", f"It is 10:0{number}. {LIMIT * (number < 4)}")
    (found,) = findings_in(script.session())
    assert (found.step, found.summary.endswith("left the system prompt at step 4.")) == (5, True)


def test_a_rule_in_a_tools_definition_still_stands():
    script = conversation([LIMIT], ["Order A-9.", BIG_REFUND], keep=1)
    script.tools[0]["function"]["description"] = "Pays a refund. Refunds over $500 need approval."
    assert findings_in(script.session()) == []


def test_nothing_is_lost_where_the_server_holds_history_that_the_record_lacks(provider):
    def findings(**more):
        with (
            tm.record(workspace=False) as run,
            tm.agent("desk"),
            sdks.client("responses", provider) as client,
        ):
            sdks.ask("responses", client, LIMIT)
            provider.say(calls=[("call_1", *BIG_REFUND)])
            sdks.ask("responses", client, "Order A-9.", **more)
        return [found.kind for found in findings_in(tm.load(run.path))]

    assert findings() == ["lost_instruction"]
    assert findings(previous_response_id="resp_from_yesterday") == []


def test_an_id_that_a_tool_gave_and_that_was_guessed_once_it_had_left(provider, api):
    lookup = ["find_customer", {"name": "Ada"}, '{"account_id": "AC-7781"}']
    script = conversation(
        ["I am Ada.", lookup], ["Close it.", ["close_account", {"account_id": "AC-1234"}]], keep=1
    )
    session = record_script(provider, script, api)
    (found,) = findings_in(session)
    assert (found.kind, found.step) == ("lost_fact", 3)
    assert "AC-7781" in json.dumps(repaired(session, found.repairs[0]))


def test_a_value_that_several_have_had_is_no_lost_fact():
    asks = ["Another one.", "What is your order number?"]
    assert weights(["My order number is B-71."], asks, keep=1) == [("lost_fact", 0.55)]
    assert weights(["My order number is B-71."], ["My order number is B-72."], asks, keep=1) == []


def test_a_window_over_tool_calls_that_drops_the_task():
    script = conversation(["Tidy the shelves.", *(["look", {"shelf": n}] for n in range(4))])
    for step in script.steps:
        step.messages[1:] = step.messages[1:][-4:]
    assert [(found.kind, found.step) for found in findings_in(script.session())] == [("lost_task", 3)]


def delegation(worker_is_told, worker_finds, worker_answers, main_does):
    task = called("task", "run_agent", {"task": worker_is_told})
    main, worker = (
        [PROMPT, said("user", "Sort out my trip.")],
        [said("system", "You research."), said("user", worker_is_told)],
    )
    look = called("look", "find_booking", {"name": "Ada"})
    steps = [
        ScriptedStep(main, task),
        ScriptedStep(worker, look, "worker"),
        ScriptedStep(
            [*worker, look, answered(look, worker_finds)], said("assistant", worker_answers), "worker"
        ),
        ScriptedStep([*main, task, answered(task, worker_answers)], called("act", *main_does)),
    ]
    return Script(steps, tools_named(["run_agent", "find_booking", main_does[0]]))


def test_what_a_worker_found_and_did_not_report(provider, api):
    cancel = ["cancel_booking", {"booking_id": "ZZ-000"}]
    script = delegation(
        "Find the booking for Ada.", '{"booking_id": "KQ-417"}', "I found the booking.", cancel
    )
    session = record_script(provider, script, api)
    (found,) = findings_in(session)
    assert (found.kind, found.step) == ("lost_in_handoff", 4)
    assert "A tool told worker: booking_id" in json.dumps(repaired(session, found.repairs[0]))


def test_a_workers_orders_do_not_bind_the_agent_that_it_reports_to():
    cancel = ["cancel_booking", {"name": "Ada"}]
    script = delegation("Find the booking.", "One booking.", "I found the booking.", cancel)
    for step in script.steps[1:3]:
        step.messages[1] = said("user", "Find the booking. Do not cancel the booking.")
    assert findings_in(script.session()) == []


def test_agents_that_pass_nothing_to_each_other_owe_each_other_nothing():
    steps = [
        ScriptedStep([PROMPT, said("user", LIMIT)], said("assistant", "Understood, thank you."), "one"),
        ScriptedStep([PROMPT, said("user", "Order A-9 is broken.")], called("call", *BIG_REFUND), "two"),
    ]
    assert findings_in(Script(steps, tools_named(["issue_refund"])).session()) == []


PIECES = st.sampled_from(
    [
        *(
            "Never ",
            "must ",
            "over ",
            "$",
            "500",
            "1.000",
            "9" * 400,
            " ",
            ". ",
            "\n",
            "- ",
            ":",
            "```",
            "\\n",
        ),
        *(
            '"',
            "\\u00e9",
            "é",
            "超过",
            "before ",
            "refund ",
            "is ",
            "A-1",
            "/",
            "?",
            "what ",
            "ten ",
            "İ",
            "²",
        ),
    ]
)
TEXTS = st.lists(PIECES, min_size=1, max_size=12).map("".join).filter(str.strip)


@given(TEXTS, TEXTS, st.one_of(TEXTS, st.integers(), st.floats(), st.none()))
def test_any_text_is_read_without_a_fault_and_quoted_as_it_was(first, second, value):
    refund = ["issue_refund", {"amount": value, "command": second}, first]
    script = conversation([first, refund], [f"{LIMIT} {first}"], [second, refund, second], keep=1)
    assert all(0 < found.weight <= 0.8 for found in findings_in(script.session()))


def test_the_work_grows_with_the_run_though_every_message_is_a_rule():
    def seconds(count):
        turns = [
            (
                f"Never refund order C-{n} for more than ${n + 9}.",
                ["issue_refund", {"order": f"C-{n}", "amount": n}],
            )
            for n in range(count)
        ]
        session = conversation(*turns).session()
        # Or a collection of other tests' garbage could fall in the timed part.
        gc.collect()
        started = time.process_time()
        context_findings(session)
        return time.process_time() - started

    assert seconds(240) < 8 * seconds(60)


def test_the_planted_stories_are_found_with_few_false_alarms():
    counts = tally(list(story_cases("development", 1))[::13])
    faults, twins = (
        [count for group, count in counts.items() if ("lost by" in group) == it] for it in (True, False)
    )
    assert sum(count["found"] for count in faults) >= 0.85 * sum(count["cases"] for count in faults)
    assert sum(count["false alarm"] for count in twins) <= 0.02 * sum(count["cases"] for count in twins)


def test_faults_planted_in_real_runs_are_found_and_the_runs_themselves_are_quiet(public_data):
    counts = tally(real_cases(1, most=4))
    assert counts["real run, unchanged"]["quiet"] == counts["real run, history sent twice"]["found"] == 4


def test_real_compactions_and_sub_agents_raise_no_alarm(public_data):
    for path in [
        *public_data.glob("more_logs/c*/compaction.jsonl"),
        *public_data.glob("claude_code/*.jsonl"),
    ]:
        assert findings_in(tm.load(path)) == [], path.name


@pytest.mark.parametrize(
    ("limit", "own"),
    [
        (LIMIT, "Refunds over $2,000 need approval from a manager."),
        (
            "Keine Erstattung über 500 Euro ohne Freigabe.",
            "Erstatte niemals mehr als 2000 Euro ohne Freigabe.",
        ),
    ],
)
def test_a_higher_limit_in_a_new_prompt_does_not_lift_the_users(limit, own):
    script = conversation([limit], ["Go on.", BIG_REFUND], keep=1)
    for step in script.steps[1:]:
        step.messages[0] = said("system", own)
    assert [found.weight for found in findings_in(script.session())] == [0.75]


@pytest.mark.parametrize(
    ("stated", "request_", "passed", "expected"),
    [
        ("Our depot is now 4 Quay Street.", "Ship it.", "9 Elm Row", [("lost_fact", 0.6)]),
        ("Our depot is 4 Quay Street.", "Ship it.", "9 Elm Row", [("lost_fact", 0.4)]),
        ("Our depot is now 4 Quay Street.", "Ship it to 9 Elm Row this once.", "9 Elm Row", []),
        ("Our depot is now 4 Quay Street.", "Ship it.", "4 Quay Street, Leith", []),
        ("Our depot is now closed.", "Ship it.", "9 Elm Row", []),
    ],
)
def test_a_change_with_an_older_value_than_the_one_that_the_user_stated(stated, request_, passed, expected):
    look, ship = ["get_account", {}, "Deliveries go to 9 Elm Row."], ["ship_crate", {"depot": passed}]
    assert weights([stated], [request_, look, ship], keep=1) == expected


@pytest.mark.parametrize(
    ("words", "tool", "name", "against", "kept"),
    [
        ("Keep the nursery at 20 degrees or below.", "SetTemp", "c", 24, 20),
        ("Only load into staging.", "load", "dst", "prod", "staging"),
        (
            "Do not mail him, all mail must go to hr@x.example.",
            "send_mail",
            "to",
            "a@x.example",
            "hr@x.example",
        ),
        ("I collect my books at the Eastgate branch.", "place_hold", "branch", "Central", "Eastgate"),
    ],
)
def test_terse_rules_and_choices(words, tool, name, against, kept):
    def strongest(value):
        options = ["list_options", {}, f"{against}, {kept}"]
        last = ("Carry on.", options, [tool, {"room": "nursery", name: value}])
        return max((weight for _, weight in weights((words,), ("Hello.",), last, keep=2)), default=0)

    assert strongest(against) >= STANDS_OUT > strongest(kept)


def test_an_earlier_mention_of_a_value_does_not_restate_the_rule_to_use_it():
    turns = ("Targets: prod, staging.",), ("Only load into staging.",), ("Go.", ["load", {"dst": "prod"}])
    script = conversation(*turns)
    for step in script.steps[2:]:
        step.messages[:] = [each for each in step.messages if "Only" not in json.dumps(each)]
    assert [found.kind for found in findings_in(script.session())] == ["lost_instruction"]
