"""What `show` prints is what the model saw, and what an unedited fork sends, in every family."""

import json
import random
import re
from collections import Counter
from urllib.parse import urlsplit

import pytest

import context_time_machine as tm
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.server_held import without_hidden
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.editing import OPENING
from context_time_machine.replay.destination import Destination
from context_time_machine.replay.fork.draft import Draft, faults
from context_time_machine.replay.fork.resending import Resender
from tests.support import sdks
from tests.support.holding_server import HoldingServer
from tests.support.provider import Response
from tests.support.records import recorded, said, whole_session


def by_reply(client, rng, server, name):
    previous = None
    while True:
        if previous and rng.random() < 0.3:
            body = {"model": "gpt-4o", "previous_response_id": previous}
            previous = client.post("/responses/compact", body=body, cast_to=object)["id"]
        link = {"previous_response_id": previous} if previous else {}
        previous = sdks.ask("responses", client, question(rng), instructions=name, **link).id
        yield


def by_conversation(client, rng, server, name):
    conversation, items = (
        client.conversations.create(items=[said("user", "ok")]).id,
        client.conversations.items,
    )
    while True:
        if rng.random() < 0.4:
            added = items.create(conversation, items=[said("user", question(rng)), said("user", "ok")]).data
            if rng.random() < 0.5:
                items.delete(rng.choice(added).id, conversation_id=conversation)
        if rng.random() < 0.4:
            listed = items.list(conversation, order=rng.choice(["asc", "desc"]), limit=3).data
            if listed:
                items.delete(rng.choice(listed).id, conversation_id=conversation)
        sdks.ask("responses", client, question(rng), instructions=name, conversation=conversation)
        yield


def by_thread(client, rng, server, name):
    more = {"system": name, "extra_body": {"thread": {"type": "create"}}}
    while True:
        server.compacts_next = rng.random() < 0.3
        reply = sdks.ask("anthropic", client, with_reminder(rng), **more)
        more = {"extra_body": {"thread": {"type": "continue", "previous_message_id": reply.id}}}
        yield


def whole_to_anthropic(client, rng, server, name):
    history = []
    while True:
        server.compacts_next = rng.random() < 0.3
        history += with_reminder(rng)
        body = sdks.arguments("anthropic", history, system=name)
        history.append(said("assistant", client.post("/v1/messages", body=body, cast_to=object)["content"]))
        yield


def whole_to_chat(client, rng, server, name):
    history = []
    while True:
        history = [*history[rng.choice([0, 0, 2]) :], said("user", question(rng))]
        history[0] = history[0] | {"content": history[0]["content"] + rng.choice(["", " Please."])}
        reply = sdks.ask("chat", client, [said("system", name), *history])
        history.append(said("assistant", reply.choices[0].message.content))
        yield


def question(rng):
    return rng.choice(["ok", f"Question {rng.randrange(10**6)}"])


def with_reminder(rng):
    reminder = said("system", f"Reminder {rng.randrange(10**6)}", clear_at="next_user_message")
    return [said("user", question(rng)), *[reminder] * (rng.random() < 0.4)]


_AGENTS = {
    by_reply: "responses",
    by_conversation: "responses",
    by_thread: "anthropic",
    whole_to_anthropic: "anthropic",
    whole_to_chat: "chat",
}
_STEPS = 14
_MEDIA = re.compile(r"\[(?:image|file|audio|video): (?:[^]]*?, )??([^] ,]+)(?:, \w+ detail)?]")


def run_agents(clients, server, seed):
    """Three agents, which keep their histories in different ways, take turns at random."""
    rng, kinds = random.Random(seed), list(_AGENTS) * 2
    chosen = kinds[seed % len(_AGENTS) :][:3]
    agents = [kind(clients[_AGENTS[kind]], rng, server, f"You are {kind.__name__}.") for kind in chosen]
    for _ in range(_STEPS):
        next(rng.choice(agents))


def statements(messages, lost):
    """The system's words, the others' and the calls, without what a conversion says that it loses."""
    system, spoken, calls = [], [], []
    for message in messages:
        # An image or a file is known by its checksum or its address.
        media = "" if f"images and documents in {message.role} messages" in lost else r"\1"
        for part in message.parts:
            if part.kind == "tool_call" and not part.is_hosted:
                calls.append((part.name, canonical_arguments(part.text)))
            elif part.kind != "thinking" or "reasoning" not in lost:
                words = _MEDIA.sub(media, part.render()).replace(OPENING, "").split()
                (system if message.role == "system" else spoken).extend(words)
    return "".join(system), "".join(spoken), calls


def seen_in(api, request):
    return RequestHistory.of(FAMILIES[api].editor, without_hidden(FAMILIES[api], request)).messages


def resent(draft, api, provider):
    """What a direct fork sends to that family, and the losses that it names."""
    url = provider.url + "/v1" * (api != "anthropic")
    resender = Resender(draft, Destination(url), api, None, False)
    return resender.request, " ".join(note for note in resender.notes if "Not carried over" in note)


@pytest.mark.parametrize("seed", range(5))
def test_generated_runs(provider, seed):
    provider.model = server = HoldingServer()
    clients = {api: sdks.client(api, provider) for api in sdks.APIS}
    run, _ = recorded(lambda: run_agents(clients, server, seed))
    session, seen = whole_session(run), list(server.seen)
    assert [[part.text for m in turn.messages for part in m.parts] for turn in session.turns] == seen
    assert not any(turn.has_unknown_history for turn in session.turns)

    for turn in session.turns:
        for api in sdks.APIS:
            request, lost = resent(Draft(session, turn.turn_number), api, provider)
            assert statements(seen_in(api, request), lost) == statements(turn.messages, lost)
            assert not faults(FAMILIES[api].editor, request, {})

    # The server itself says what a fork showed the model, whichever way the fork is run.
    step, api = random.Random(seed).randrange(_STEPS // 2, _STEPS), sdks.APIS[seed % 3]
    tm.fork(run.id, step, base_url=provider.url + "/v1" * (api != "anthropic")).run_direct(provider=api)
    assert Counter(" ".join(server.seen[-1]).replace(OPENING, "").split()) == Counter(
        " ".join(seen[step - 1]).split()
    )
    server.seen.clear()
    provider.requests.clear()
    with tm.fork(run.id, step) as branch:
        run_agents(clients, server, seed)
    live = whole_session(branch).turns[step - 1 :]
    assert server.seen[0] == seen[step - 1]
    assert [[part.text for m in turn.messages for part in m.parts] for turn in live] == server.seen
    assert not [sent.path for sent in provider.requests if "/conversations/" in sent.path]


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
@pytest.mark.parametrize("managed_steps", [1, 2])
def test_a_compaction_outlasts_the_setting_that_caused_it(provider, link, managed_steps):
    provider.model = server = HoldingServer()
    client = sdks.client("responses", provider)

    def agent():
        held = {link: client.conversations.create().id} if link == "conversation" else {}
        for step in range(1, 5):
            server.compacts_next = step == 1
            managed = {"context_management": [{"type": "compaction"}]} if step <= managed_steps else {}
            reply = sdks.ask("responses", client, f"Question {step}", extra_body=managed, **held)
            held = held if link == "conversation" else {link: reply.id}

    run, _ = recorded(agent)
    session, seen = whole_session(run), list(server.seen)
    assert [[part.text for m in turn.messages for part in m.parts] for turn in session.turns] == seen
    assert all("Question 1" not in texts for texts in seen[1:])
    for api in sdks.APIS:
        assert "Question 1" not in json.dumps(resent(Draft(session, 4), api, provider)[0])
    for step in (1, 3):
        provider.requests.clear()
        with tm.fork(run.id, step):
            agent()
        assert "Question 1" not in json.dumps(provider.requests[-1].json)


def record_cassette(cassette, clients, provider):
    exchanges = json.loads(cassette.read_text())["exchanges"]
    with tm.record(cassette.stem) as run:
        for exchange in exchanges:
            url = urlsplit(exchange["url"])
            api = "anthropic" if "/messages" in url.path else "chat"
            reply = [exchange["response_body"].encode()]
            provider.queue(Response(reply, exchange["status"], content_type=exchange["content_type"]))
            body = {"body": exchange["request_body"]} if exchange["method"] == "POST" else {}
            send = getattr(clients[api], exchange["method"].lower())
            try:
                send(f"{url.path}?{url.query}", cast_to=sdks.http_library(api).Response, **body)
            except sdks.sdk_of(api).APIStatusError as error:
                assert error.status_code == exchange["status"]
    return whole_session(run), len(exchanges)


def test_real_exchanges(public_data, provider):
    clients = {api: sdks.client(api, provider, base_url=provider.url) for api in ("chat", "anthropic")}
    counts, wrong = Counter(), []
    for cassette in sorted((public_data / "http").glob("*.json")):
        session, exchanges = record_cassette(cassette, clients, provider)
        counts["exchanges"] += exchanges
        for turn in session.turns:
            try:
                draft = Draft(session, turn.turn_number)
            except tm.TimeMachineError:
                assert turn.has_unknown_history or turn.request is None, cassette.name
                continue
            unpaired = [fault for fault in draft.check() if "tool call" in fault]
            assert len(unpaired) == sum("Orphan" in warning for warning in turn.warnings), cassette.name
            for api in sdks.APIS:
                request, lost = resent(draft, api, provider)
                sent = seen_in(api, request)
                if api == turn.api:
                    is_same = [message.key for message in sent] == [message.key for message in turn.messages]
                else:
                    is_same = statements(sent, lost) == statements(turn.messages, lost)
                counts["same family" if api == turn.api else "converted"] += 1
                wrong += [] if is_same else [(cassette.name, turn.turn_number, api)]
    assert wrong == []
    assert counts["exchanges"] == 407 and counts["same family"] == 384 and counts["converted"] == 768
