import random

import pytest
from pydantic import TypeAdapter

import context_time_machine as tm
from context_time_machine.analysis.changes.words import diff_words
from context_time_machine.reports.blocks import EVERYTHING
from context_time_machine.reports.context import Outline
from context_time_machine.reports.context_items import MessageRows, marked
from context_time_machine.reports.export.offline import OfflineReport, offline_report
from context_time_machine.reports.timeline import TimelineScan
from tests.support import histories, stories
from tests.support.records import record_requests, said


def outline_of(run, step, **limits):
    return Outline(TimelineScan(tm.load(run.id, **limits)).completed(), step)


def shape(outline):
    return [(row.kind, row.position, len(row.items)) for row in outline.rows(EVERYTHING, None)]


def test_results_stand_beside_their_call_and_what_left_stands_where_it_was(provider, api):
    history = [*stories.told("One."), said("user", "Count."), *stories.exchange(api, "c1", "7", n=1)]
    run = stories.record_steps(provider, history[:3], history[2:], api=api)
    outline = outline_of(run, 2)
    assert shape(outline) == [
        ("tools", None, 1),
        ("messages", 0, 1),
        ("left", 1, 2),
        ("messages", 1, 1),
        ("messages", 2, 2),
        ("reply", None, 1),
    ]
    since = outline.head().since
    assert (since.step, since.came, since.left, since.first_left) == (1, [2, 3], 2, "One.")


@tm.agent("main")
def test_a_message_that_was_cut_shows_how():
    long = "The first part stays. " + "The rest goes. " * 30
    run = record_requests(
        [[said("user", long)], [said("user", long[:40]), said("assistant", "Hello"), said("user", "b")]]
    )
    row = outline_of(run, 2).rows(EVERYTHING, None)[1]
    assert (row.kind, [each.change for each in row.words][:2]) == ("changed", ["same", "removed"])


def test_the_limit_follows_what_is_evicted_or_precedes_what_does_not_fit():
    turns = [{"messages": [said("user", f"Line {n}.", token_count=100) for n in range(5)]}]
    simulated = Outline(TimelineScan(tm.load({"turns": turns}, limit=300)).completed(), 0)
    assert [kind for kind, _, _ in shape(simulated)] == ["evicted", "limit", *["messages"] * 3, "reply"]
    run = record_requests([[said("user", "word " * 100)] * 3], responses=[{"choices": []}])
    assert outline_of(run, 1, window=300).head().landmarks.limit == 2


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("strategy", ["oldest-first", "sliding-window", "local-global"])
def test_only_what_the_agent_removed_has_left_a_simulated_context(seed, strategy):
    chance, context, turns = random.Random(seed), [said("system", "Rules.", token_count=10)], []
    for step in range(30):
        texts = [chance.choice(["ok", "ok", "ok", f"Step {step}."]) for _ in range(2)]
        roles = ("assistant", "user")
        context = context + [said(*each, token_count=10) for each in zip(roles, texts, strict=True)]
        turns.append({"messages": context, "agent_name": "main"})
    session = tm.load({"turns": turns}, turns="snapshots", limit=100, strategy=strategy)
    survey = TimelineScan(session).completed()
    for turn in session.turns[1:]:
        outline = Outline(survey, turn.turn_number)
        assert "left" not in [kind for kind, _, _ in shape(outline)]
        assert outline.head().since.came == [len(turn.messages) - 2, len(turn.messages) - 1]


def random_session(seed):
    chance, context, turns = random.Random(seed), [said("system", "Rules.")], []
    for step in range(25):
        context = [each for each in context if chance.random() > 0.1]
        context += [
            said(role, chance.choice(["ok", f"Words of step {step}."])) for role in ("assistant", "user")
        ]
        if chance.random() < 0.2:
            at = chance.randrange(len(context))
            context[at] = context[at] | {"content": context[at]["content"] + " And more."}
        turns.append({"messages": context, "agent_name": "main"})
    return tm.load({"turns": turns}, turns="snapshots")


@pytest.mark.parametrize("seed", range(10))
def test_rows_hold_every_message_in_order(seed):
    survey = TimelineScan(random_session(seed)).completed()
    for turn in survey.session.turns:
        outline = Outline(survey, turn.turn_number)
        rows = outline.rows(EVERYTHING, None)
        shown = [
            (row.position + at, item)
            for row in rows
            if row.kind == "messages"
            for at, item in enumerate(row.items)
        ]
        assert [(at, item.pieces[0].text) for at, item in shown] == list(
            enumerate(m.content for m in turn.messages)
        )
        since = outline.head().since
        assert sum(len(row.items) for row in rows if row.kind == "left") == (since.left if since else 0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("limits", [{}, {"window": 150}, {"limit": 150, "strategy": "local-global"}])
def test_a_report_made_of_changes_holds_what_each_step_shows_by_itself(seed, limits):
    session = tm.load(histories.random_session(seed, only_grows=seed == 0).path, **limits)
    survey = TimelineScan(session).completed()
    spelled = b"".join(offline_report(survey, survey.overview(), [], None, False))
    report, messages = TypeAdapter(OfflineReport).validate_json(spelled), []
    for turn, shared in zip(session.turns, report.contexts, strict=True):
        outline = Outline(survey, turn.turn_number)
        rows = outline.rows(EVERYTHING, None)
        kinds = [row.kind for row in rows]
        assert shared.head == outline.head()
        assert (shared.head.row_count, shared.head.landmarks.reply) == (len(rows), kinds.index("reply"))
        for splice in shared.splices:
            messages[splice.start : splice.start + splice.removed] = splice.added
        assert [report.items[message.item] for message in messages] == [
            item for row in rows if row.kind == "messages" for item in row.items
        ]
        assert [message.opens_row for message in messages] == list(
            MessageRows(turn.context.shared_list).opens
        )
        assert [report.rows[place].kind for _, place in shared.inserts] == [
            kind for kind in kinds if kind != "messages"
        ]


def test_a_long_text_keeps_only_the_surroundings_of_its_change():
    same = "word " * 1000
    words = marked(diff_words(f"{same}old {same}", f"{same}new {same}"), 2000)
    assert [each.change for each in words] == ["skipped", "same", "removed", "added", "same", "skipped"]
