"""A fork follows a message exactly when `diff` says that it was kept, changed or moved."""

import random
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.history.alignment import follow
from tests.support.histories import WORDS, changing_lists
from tests.support.histories import message as user_message
from tests.support.records import recorded, said, whole_session

PROMPT = said("system", "You work the desk.")


def sender(chat, histories):
    def agent():
        with tm.agent("desk"):
            for history in histories:
                chat([PROMPT, *history])

    return agent


def forked(provider, chat, histories, step=1, **edits):
    """The parent's session, and what the fork sent after the prompt at each live step."""
    agent = sender(chat, histories)
    run, _ = recorded(agent)
    provider.requests.clear()
    with tm.fork(run.id, step, **edits):
        agent()
    return whole_session(run), [sent.json["messages"][1:] for sent in provider.requests]


def texts(sent):
    return [[message["content"] for message in messages] for messages in sent]


def next_position(session, step, position):
    """Where `diff` has the message at the step after, or None if it was removed."""
    changes = tm.diff(session, step, step + 1)
    named = {edit.position_before: edit.position for edit in changes.changed + changes.moved}
    named |= {placed.position: None for placed in changes.removed}
    taken = {*named.values(), *(placed.position for placed in changes.added)}
    old = [at for at in range(len(session.turn(step).messages)) if at not in named]
    new = [at for at in range(len(session.turn(step + 1).messages)) if at not in taken]
    return (named | dict(zip(old, new, strict=True)))[position]


def reworded(rng, message):
    words = message["content"].split()
    words = rng.choice(
        [
            ["Still", *words[1:]],
            words[: len(words) // 2 + 1],
            [*words, "and", "more"],
            rng.sample(words, len(words)),
            rng.choices(WORDS, k=6),
        ]
    )
    return message | {"content": " ".join(words)}


def changing_histories(rng, steps):
    numbers, versions = count(), {}

    def new_messages():
        text = f"Item {next(numbers)} " + " ".join(rng.choices(WORDS, k=rng.randrange(2, 12)))
        return [said("assistant", f"Reply {next(numbers)}"), said("user", rng.choice([text, text, "ok"]))]

    for history in changing_lists(rng, new_messages, steps):
        for message in rng.sample(history, len(history) // 4):
            versions[id(message)] = message, reworded(rng, versions.get(id(message), [message])[-1])
        yield [versions.get(id(message), [message])[-1] for message in history]


@pytest.mark.parametrize("seed", range(12))
def test_a_drop_holds_for_just_the_message_that_diff_follows(provider, chat, seed):
    rng = random.Random(seed)
    histories = list(changing_histories(rng, 11))[3:]
    positions = rng.sample(range(1, len(histories[0]) + 1), len(histories[0]) // 2)
    session, sent = forked(provider, chat, histories, drop=positions)
    for step, history in enumerate(histories, 1):
        assert sent[step - 1] == [message for at, message in enumerate(history, 1) if at not in positions]
        if step < len(histories):
            positions = list(filter(None, (next_position(session, step, at) for at in positions)))


def users(*histories):
    return [[said("user", text) for text in history] for history in histories]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (
            "Still: refunds of $500 need a manager by noon",
            "Still: refunds of $900 need a manager by noon",
        ),
        (
            "Still: refunds of $500 need a manager by five",
            "Still: refunds of $900 need a manager by five",
        ),
        (
            "Today: refunds of $700 need a manager by noon",
            "Today: refunds of $900 need a manager by noon",
        ),
    ],
)
def test_an_edit_keeps_the_agents_own_changes_to_other_words(provider, chat, later, expected):
    rule = "Today: refunds of $500 need a manager by noon"
    histories = users([rule, "One"], [later, "One", "Two"])
    _, sent = forked(provider, chat, histories, edit={1: rule.replace("500", "900")})
    assert texts(sent)[1] == [expected, "One", "Two"]


def test_an_edit_of_one_question_does_not_replace_the_next_from_the_same_template(provider, chat):
    histories = users(*([f"Please look at ticket {name} for me"] for name in "AB"))
    assert texts(forked(provider, chat, histories, edit={1: "Stop."})[1])[1] == [histories[1][0]["content"]]
    _, sent = forked(provider, chat, histories, edit={1: "Now look at ticket A for me"})
    assert texts(sent)[1] == ["Now look at ticket B for me"]


def exchange(arguments, result):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return [said("assistant", None, tool_calls=[call]), said("tool", result, tool_call_id="c")]


def test_an_equal_result_of_another_call_with_the_same_id_is_another_result(provider, chat):
    histories = [[said("user", "Hi"), *exchange(arguments, "done")] for arguments in "12"]
    session, sent = forked(provider, chat, histories, tool_result={"c": "Edited."})
    assert [messages[-1] for messages in texts(sent)] == ["Edited.", "done"]
    assert [placed.position for placed in tm.diff(session, 1, 2).removed] == [2, 3]


def test_a_call_whose_arguments_were_shortened_is_the_same_call(provider, chat):
    start, end = said("user", "Hi"), [said("assistant", "Written."), said("user", "Thanks")]
    histories = [
        [start, *exchange('{"text": "a long file"}', "done")],
        [start, *exchange("{}", "done"), *end],
    ]
    session, sent = forked(provider, chat, histories, tool_result={"c": "Edited."})
    assert texts(sent)[1][2] == "Edited."
    assert [edit.position for edit in tm.diff(session, 1, 2).changed] == [2]


def test_a_message_that_loses_its_reasoning_is_the_same_message(provider, chat):
    reply = said("assistant", "No.", reasoning_content="A long train of thought. " * 20)
    asked = [said("user", "One"), said("user", "Two")]
    histories = [[asked[0], reply, asked[1]], [asked[0], said("assistant", "No."), asked[1]]]
    session, sent = forked(provider, chat, histories, edit={2: "Yes."})
    assert texts(sent)[1] == ["One", "Yes.", "Two"]
    assert [edit.position for edit in tm.diff(session, 1, 2).changed] == [2]


def test_diff_and_the_profile_agree_that_a_recurring_message_left(provider, chat):
    again = said("user", "Please go on with the next part.")
    history = [message for part in "ABC" for message in (said("assistant", f"Part {part}"), again)]
    session, sent = forked(provider, chat, [history[:4], history[2:]], drop=2)
    (loss,) = tm.TokenAnalyzer().analyze_session(session).evictions
    assert [placed.position for placed in tm.diff(session, 1, 2).removed] == [1, 2]
    assert ([excerpt.position for excerpt in loss.removed], sent[1]) == ([1, 2], history[2:])


@pytest.mark.parametrize("seed", range(6))
def test_a_fork_edits_the_steps_that_show_gives_to_the_same_agent(provider, chat, seed):
    rng, requests = random.Random(seed), []
    prompts = ["You lead. It is 10:{:02}.", "You work.", "You work."]
    histories = [[said("user", f"Please look at ticket {name}")] for name in "ABC"]
    for turn, agent in enumerate([0, 1, 2, *rng.choices(range(3), k=9)]):
        requests.append([said("system", prompts[agent].format(turn)), *histories[agent]])
        histories[agent] += [said("assistant", f"Finding {turn}"), said("user", "ok")]
        if rng.random() < 0.2:
            requests.append([said("system", "Is this safe?"), said("user", f"Finding {turn}")])

    def agents():
        for request in requests:
            chat(request)

    run, step = recorded(agents)[0], rng.randrange(1, 6)
    provider.requests.clear()
    with tm.fork(run.id, step, model="edited"):
        agents()
    names = [turn.agent_name for turn in whole_session(run).turns[step - 1 :]]
    assert [sent.json["model"] == "edited" for sent in provider.requests] == [
        name == names[0] for name in names
    ]


@given(st.lists(st.integers(0, 5), max_size=12), st.integers(0, 12), st.lists(st.integers(0, 5), max_size=4))
def test_following_pairs_only_equal_messages_and_each_once(keys, trimmed, added):
    later = keys[trimmed:] + added
    followed = follow(*([user_message(str(key)) for key in some] for some in (keys, later)))
    pairs = dict(followed) | followed.moves
    assert all(keys[a] == later[b] for a, b in pairs.items()) and len(set(pairs.values())) == len(pairs)
    if len(set(keys + added)) == len(keys + added):
        assert pairs == {position: position - trimmed for position in range(trimmed, len(keys))}
