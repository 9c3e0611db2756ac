import random
import shlex

import planted_causes
import pytest

import context_time_machine as tm
from context_time_machine.operations import blame as operation
from tests.support.agents import TOOLS, history_of
from tests.support.provider import failure
from tests.support.records import as_json, said, timemachine
from tests.support.stories import (
    FACT,
    QUESTION,
    Model,
    chatter,
    exchange,
    given,
    record_eviction,
    record_steps,
    tallies,
    told,
)

MISLEADING = "Everything goes to Virginia."


def blame(step, **options):
    return tm.blame("run", step, **{"expect": "eu-west-1", "yes": True, "samples": 5} | options)


def named(report):
    return [(each.action, each.content) for each in report.culprits]


def tool_work(api, results, prefix="call"):
    return [each for n, text in enumerate(results) for each in exchange(api, f"{prefix}_{n}", text, shelf=n)]


def planted(kind, cases, size=50):
    with planted_causes.serving() as model:
        made = (planted_causes.make_case(kind, seed, size, 0.1) for seed in range(cases))
        return [planted_causes.run_case(model, case) for case in made]


@pytest.mark.parametrize("kind", ["lost", "misleading", "overriding", "hand-off"])
def test_one_cause_among_50_messages_is_named_despite_noise(kind):
    results = planted(kind, 20)
    assert sum(each.is_right for each in results) >= 19 and max(each.calls for each in results) <= 150


@pytest.mark.parametrize("kind", ["always wrong", "bad luck"])
def test_with_no_cause_it_seldom_accuses(kind):
    assert sum(each.accuses_wrongly for each in planted(kind, 20)) <= 1


def test_calls_grow_with_the_logarithm_of_the_candidates():
    few, many = (sorted(planted("misleading", 5, size), key=lambda each: each.calls)[2] for size in (50, 400))
    assert many.is_right and many.calls < 1.5 * few.calls


def test_a_lost_tool_result_is_found_in_a_sliding_window(api, provider):
    work = [exchange(api, f"call_{n}", FACT if n == 3 else f"{n} boxes", shelf=n) for n in range(12)]
    windows = [
        [QUESTION, *(each for pair in work[max(0, end - 3) : end] for each in pair)] for end in range(13)
    ]
    record_steps(provider, *windows, api=api)
    report = blame(13)
    (culprit,) = report.culprits
    assert (culprit.action, culprit.step, culprit.left_at) == ("restore", 5, 8) and FACT in culprit.content
    assert report.candidates["left"] == 9 and tallies(report) == {"control": (0, 5), "fixed": (5, 5)}
    assert report.calls == len(provider.requests) and not any(each.errors for each in report.experiments)
    assert (
        as_json(*shlex.split(report.next_command)[1:], "--direct")["replies"][0]["after"] == "To eu-west-1."
    )


@pytest.mark.parametrize("place", ["system", "task", "middle", "last result"])
def test_a_misleading_message_is_found_wherever_it_stands(api, provider, place):
    def text(here, otherwise):
        return MISLEADING if place == here else otherwise

    provider.model = Model(given(FACT, without=[MISLEADING]))
    work = tool_work(api, [FACT, "1", text("middle", "2"), "3", text("last result", "4")])
    context = [*told(text("task", "Hello")), QUESTION, *work]
    record_steps(provider, context, api=api, system=text("system", "Be brief."))
    report = blame(1)
    assert named(report) == [("remove", MISLEADING)]
    assert tm.load("run").turn(1).messages[report.culprits[0].position].content == MISLEADING


def test_one_of_several_parallel_results_is_told_from_the_rest(provider):
    provider.model = Model(given(FACT, without=[MISLEADING]))
    pairs = [exchange("chat", f"call_{n}", text, shelf=n) for n, text in enumerate([FACT, MISLEADING, "3"])]
    calls = said("assistant", "All three.", tool_calls=[call["tool_calls"][0] for call, _ in pairs])
    record_steps(
        provider, [*chatter(1), QUESTION, calls, *(result for _, result in pairs), *chatter(2, 1), QUESTION]
    )
    assert named(blame(1)) == [("remove", MISLEADING)]


def test_the_smallest_set_may_have_a_return_and_a_removal(provider):
    provider.model = Model(given(FACT, "Use the EU account.", without=[MISLEADING]))
    history = [
        *told(FACT),
        *chatter(2),
        *told("Use the EU account."),
        *chatter(3, 2),
        *told(MISLEADING),
        *chatter(2, 5),
    ]
    record_steps(provider, history[:-1], [*history[10:], QUESTION])
    report = blame(2)
    assert set(named(report)) == {
        ("restore", FACT),
        ("restore", "Use the EU account."),
        ("remove", MISLEADING),
    }
    assert "these 3 changes together" in report.conclusion


def test_words_cut_from_a_message_are_a_candidate(provider):
    record = [*told(f"Here are the rules of this project. Be kind. {FACT}."), *chatter(2)]
    record_steps(
        provider, record[:-1], [said("user", "Here are the rules of this project."), *record[1:], QUESTION]
    )
    report = blame(2)
    assert named(report) == [("restore", f"Be kind. {FACT}.")]
    assert report.conclusion.startswith("Editing message") and "--edit" in report.next_command


def test_each_thing_that_a_changing_prompt_once_said_is_a_candidate(provider, chat):
    provider.model = Model(given(FACT, "Be brief."))
    with tm.record("run"), tm.agent("main"):
        for memory in (
            f"{FACT}.",
            "The codename is Bluebird, and the team sits in Lisbon by the river.",
            "None.",
        ):
            chat([said("system", f"Memory:\n{memory}\nBe brief."), QUESTION])
    assert named(blame(3)) == [("restore", f"{FACT}.")]


def test_an_image_comes_back_from_an_earlier_step_or_from_a_good_run(provider):
    provider.model = Model(given("iVBORw0KGgo"))
    words = {"type": "text", "text": "Here is the diagram of our regions."}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    seen, stripped = (said("user", [words, each]) for each in (image, {"type": "text", "text": "[removed]"}))
    rest = [said("assistant", "Seen."), QUESTION]
    record_steps(provider, [seen], [stripped, *rest])
    assert blame(2).culprits[0].action == "restore"
    record_steps(provider, [seen, *rest], name="good")
    record_steps(provider, [stripped, *rest])
    assert blame(1, against="good").culprits[0].action == "replace"


def test_what_a_good_run_has_after_our_last_message_is_one_difference(api, provider):
    context = [*chatter(2), QUESTION]
    record_steps(provider, [*context, *tool_work(api, ["1", FACT])], api=api, name="good")
    record_steps(provider, context, api=api)
    report = blame(1, against="good", against_step=1)
    assert (report.candidates["different"], report.culprits[0].action) == (1, "add")


@pytest.mark.parametrize("is_window_known", [False, True])
def test_lost_history_that_cannot_fit_is_tried_in_parts(provider, is_window_known):
    def within_the_window(request):
        return (
            failure(400, "maximum context length exceeded") if len(request.raw) > 9000 else Model()(request)
        )

    texts = [f"{FACT if n == 29 else n} " + "filler " * 100 for n in range(40)]
    record_steps(provider, told(*texts)[:-1], [QUESTION])
    provider.model = within_the_window
    session = tm.load("run", window=1500 if is_window_known else None)
    report = tm.blame(session, 2, expect="eu-west-1", yes=True, concurrency=1)
    assert named(report) == [("restore", texts[29])]
    assert any(len(each.raw) > 9000 for each in provider.requests) != is_window_known


@pytest.mark.parametrize(
    "difference", ["system", "result", "message", "exchange", "other call", "parameter", "tool", "extra"]
)
def test_a_good_run_supplies_the_fix(api, provider, difference):
    def record(name, is_good):
        def pick(kind, good, bad):
            return good if is_good and difference == kind else bad

        # Call ids and harmless wording differ, as between any two runs.
        work = tool_work(api, ["0", pick("result", FACT, "1"), f"2 for {name}"], name)
        work += pick("exchange", exchange(api, f"{name}_x", FACT, shelf=9), [])
        work += exchange(api, f"{name}_y", pick("other call", FACT, "none"), shelf=pick("other call", 7, 8))
        extra = told(MISLEADING) if difference == "extra" and not is_good else []
        context = [*chatter(1), *pick("message", told(FACT), []), *extra, QUESTION, *work]
        tools = [TOOLS[api][0] | pick("tool", {"description": FACT}, {})]
        system = pick("system", FACT, "Be brief.")
        record_steps(
            provider,
            context,
            api=api,
            name=name,
            system=system,
            tools=tools,
            **pick("parameter", {"extra_body": {"hint": FACT}}, {}),
        )

    provider.model = Model(given(without=[MISLEADING]) if difference == "extra" else given(FACT))
    record("good", True)
    record("run", False)
    report = blame(1, against="good")
    (culprit,) = report.culprits
    action = {"message": "add", "exchange": "add", "parameter": "add", "extra": "remove"}.get(
        difference, "replace"
    )
    assert culprit.action == action and (report.against_step, report.experiments[1].errors) == (1, 0)
    assert (MISLEADING if difference == "extra" else FACT) in (culprit.replacement or culprit.content)
    assert report.candidates["different"] <= 4


def test_a_result_that_differs_is_not_confused_with_a_lost_one_that_said_the_same(provider):
    provider.model = Model(lambda request: FACT in str(history_of(request.json)[-1]))
    first, wrong = exchange("chat", "a", FACT, shelf=1), exchange("chat", "b", "nothing", shelf=5)
    record_steps(provider, [QUESTION, *exchange("chat", "c", FACT, shelf=5)], name="good")
    record_steps(provider, [QUESTION, *first], [QUESTION, *wrong])
    assert named(blame(2, against="good", against_step=1)) == [("replace", "nothing")]


def test_the_good_runs_step_is_the_one_that_lines_up(provider):
    history = [*told(FACT), *chatter(3)]
    record_steps(provider, history[:1], history[:3], history[:3], history[:5], history[:7], name="good")
    record_steps(provider, history[:1], history[:3], history[2:5], history[4:7])
    report = blame(3, against="good")
    assert (report.against_step, named(report), report.culprits[0].left_at) == (4, [("restore", FACT)], 3)


def test_it_stops_at_once_if_the_control_passes(provider):
    record_steps(provider, [*told(FACT), QUESTION])
    report = blame(1)
    assert (report.outcome, report.culprits, len(provider.requests)) == ("control_passes", [], 5)


def test_a_lucky_streak_is_not_confirmed(provider):
    record_eviction(provider)

    def with_luck_for(calls):
        lucky = iter([False] * 5 + [True] * calls)
        provider.model = Model(lambda request: next(lucky, False))
        return blame(2, fresh=True)

    # The luck lasts exactly until the search has chosen its suspect.
    report = with_luck_for(with_luck_for(100).calls - 10)
    assert (report.outcome, report.culprits) == ("nothing_helps", [])


@pytest.mark.parametrize(("samples", "each_side"), [(None, 5), (2, 5), (14, 14)])
def test_samples_says_how_often_each_side_is_sent_and_the_quote_is_near(provider, samples, each_side):
    record_eviction(provider)
    request = operation.BlameRequest.from_keywords(record="run", step=2, expect="eu-west-1", samples=samples)
    quoted, report = operation.plan(request).quote.calls, blame(2, samples=samples)
    assert tallies(report) == {"control": (0, each_side), "fixed": (each_side, each_side)}
    assert report.calls <= quoted <= report.calls + 20


def test_a_search_cut_off_again_and_again_pays_for_each_call_once(provider):
    def record(name):
        history = [*chatter(9), *told(FACT), *chatter(12, 9)]
        record_steps(provider, history[:-1], [*history[30:], QUESTION], name=name)
        noise = random.Random(4)
        provider.model = Model(
            lambda request: (FACT in str(history_of(request.json))) != (noise.random() < 0.1)
        )

    record("run")
    whole = blame(2, concurrency=1)
    record("run")
    reports = [blame(2, max_calls=7, concurrency=1)]
    while reports[-1].outcome == "stopped":
        assert reports[-1].culprits == [] and "limit of 7 calls" in reports[-1].conclusion
        reports.append(blame(2, max_calls=7, concurrency=1))
    assert (reports[-1].culprits, len(provider.requests)) == (whole.culprits, whole.calls)


def test_the_command_and_the_shell_show_the_culprit(provider):
    record_eviction(provider)
    shown = timemachine("blame", "run", "--step", 2, "--expect", "eu-west-1", "--yes").stdout
    assert f'+ [user] "{FACT}." (message 1 of step 1)' in shown and "--restore 1:1" in shown
    shown = timemachine(
        "replay", input="step 2\nblame --expect x\nblame --expect eu-west-1 --fresh -y\n"
    ).stdout
    assert "which left at step 2, fixes step 2" in shown


def test_every_request_made_from_real_transcripts_is_valid(public_data, provider):
    provider.model = Model(lambda request: False)
    files = [*(public_data / "claude_code").iterdir(), *(public_data / "codex").iterdir()]
    sessions = [tm.load(path) for path in sorted(files)]
    good, *others = tm.SessionLoader().load_all(public_data / "tau_bench/gpt-4o-airline.json")[:4]
    options = {"expect": "never said", "base_url": f"{provider.url}/v1", "yes": True, "samples": 5}
    for session in [*sessions, *others]:
        step = session.turns[-1].turn_number
        report = tm.blame(
            session, step, **options, **({"against": good, "model": "gpt-4o"} if session in others else {})
        )
        assert report.outcome == "nothing_helps" and "could not be tried" not in str(report.notes), session
