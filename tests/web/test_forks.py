import json
import signal

import pytest

import context_time_machine as tm
from tests.support import replies, stories
from tests.support.provider import failure, whole
from tests.support.server import refusal

RESTORE = {"kind": "restore", "step": 1, "position": 1}


def ended(server, job):
    return server.until(f"/api/fork/{job['job_id']}", lambda status: status["state"] != "running")


def test_a_fork_runs_the_agents_code_with_the_edit(demo, serve):
    server = serve()
    status = ended(server, server.post("/api/session/demo-bad/fork", {"step": 39, "edits": [RESTORE]}))
    result = status["result"]
    assert (status["state"], result["served_steps"], result["live_steps"]) == ("done", 38, 2)
    assert result["replies"][0]["after"].startswith("request_approval")
    assert tm.load(status["session_id"]).metadata["edits"] == [RESTORE]
    assert [(each["name"], each["depth"]) for each in server.get("/api/sessions")["sessions"]] == [
        ("demo-bad", 0),
        ("demo-bad@39", 1),
        ("demo-good", 0),
    ]


def test_each_kind_of_edit_reaches_the_model(provider, api, serve):
    run = stories.record_eviction(provider, api)
    edits = [
        RESTORE,
        {"kind": "system", "text": "New orders."},
        {"kind": "model", "text": "other-model"},
        {"kind": "set", "path": "service_tier", "text": '"auto"'},
        {"kind": "edit", "position": 1, "text": "Reworded."},
        {"kind": "drop", "position": 3},
        {"kind": "insert", "position": 5, "role": "user", "text": "Inserted."},
    ]
    server = serve()
    order = {"step": 2, "edits": edits, "direct": True}
    draft = server.post(f"/api/viewer/{run.id}/draft", order)
    assert (draft["problem"], provider.url in str(draft["plan"])) == (None, True)
    assert provider.requests == []
    assert ended(server, server.post(f"/api/session/{run.id}/fork", order))["state"] == "done"
    (request,) = provider.requests
    sent = request.raw.decode()
    assert all(text in sent for text in (stories.FACT, "New orders.", "Reworded.", "Inserted."))
    assert not any(text in sent for text in ("Look at ticket 0.", "Look at ticket 1."))
    assert (request.json["model"], request.json["service_tier"]) == ("other-model", "auto")


def test_what_cannot_be_done_is_refused_before_anything_starts(provider, serve):
    run = stories.record_eviction(provider)
    client = serve().owner
    for order, cause in [
        ({"step": 9}, "out of range"),
        ({"step": 2, "edits": [{"kind": "drop", "position": 99}]}, "message 99 is out of range"),
        ({"step": 2, "edits": [{"kind": "edit", "position": 1}]}, "needs a text"),
        ({"step": 2, "edits": [{"kind": "splice"}]}, "edits.0.kind"),
        ({"step": 2, "max_steps": 0}, "1 or more"),
        ({"step": 2, "base_url": "file:///x"}, "not a base URL"),
        *(
            ({"step": 2, name: "x"}, f"{name} in the body")
            for name in ("command", "setup", "tools", "api_key_env")
        ),
    ]:
        status, error = refusal(client.post(f"/api/session/{run.id}/fork", json=order))
        assert (status, cause in error) == (400, True), error
    assert refusal(client.get("/api/fork/nope"))[0] == 404
    assert (provider.requests, len(tm.sessions())) == ([], 1)


def test_another_users_command_is_shown_and_runs_only_once_trusted(demo, serve):
    path = tm.load("demo-bad").path / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"signature": "theirs"}))
    server = serve()
    draft = server.post("/api/viewer/demo-bad/draft", {"step": 39})
    assert (draft["plan"], "context_time_machine.demo" in draft["distrust"]) == (None, True)
    assert (
        "did not make the record"
        in refusal(server.owner.post("/api/session/demo-bad/fork", json={"step": 39}))[1]
    )
    assert (
        ended(server, server.post("/api/session/demo-bad/fork", {"step": 39, "trust": True}))["state"]
        == "done"
    )


def test_a_providers_error_fails_the_fork_and_is_shown(provider, serve):
    run, server = stories.record_eviction(provider), serve()
    provider.queue(failure(400, "too long"))
    status = ended(server, server.post(f"/api/session/{run.id}/fork", {"step": 2, "direct": True}))
    assert (status["state"], "too long" in status["error"]) == ("failed", True)


@pytest.mark.parametrize("by", ["request", signal.SIGINT, signal.SIGTERM])
def test_a_fork_is_watched_and_stops_when_asked_or_when_the_server_does(provider, serve, by):
    run, server = stories.record_eviction(provider), serve()
    provider.queue(whole(replies.body("chat"), hold=provider.gate()))
    job = server.post(f"/api/session/{run.id}/fork", {"step": 2, "direct": True})
    id = server.until(f"/api/fork/{job['job_id']}", lambda status: status["session_id"])["session_id"]
    server.until(
        f"/api/viewer/{id}/steps", lambda rows: [row["kind"] for row in rows] == ["answer", "pending"]
    )
    if by == "request":
        assert [each["session_id"] for each in server.get("/api/forks")] == [id]
        status = server.post(f"/api/fork/{job['job_id']}/stop")
        assert (status["state"], status["result"]["first_changed_step"]) == ("stopped", None)
        assert server.get("/api/forks") == []
    else:
        server.stop(by)
    assert tm.load(id).turn(2).status == "cancelled"
