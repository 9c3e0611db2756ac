import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import context_time_machine as tm
from tests.support.records import as_json, record_requests, said
from tests.support.server import refusal

RULE = "Refunds over $500 need approval"
TURNS = {
    "model_id": "gpt-4o",
    "turns": [
        {"turn": 0, "messages": [said("system", "Be brief."), said("user", "The door code is 4721.")]},
        {"turn": 1, "messages": [said("system", "Be brief."), said("user", "What is the weather like?")]},
    ],
}


def test_the_documented_routes_give_what_the_library_does(demo, serve):
    server, session = serve(), tm.load("demo-bad")
    at = f"/api/session/{session.session_id}"

    listed = server.get("/api/sessions")["sessions"]
    assert [
        (each["name"], each["source_format"], each["model_id"], each["turn_count"]) for each in listed
    ] == [(name, "record", "scripted-stand-in", 40) for name in ("demo-bad", "demo-good")]
    assert listed[0]["created_at"] == session.created_at.isoformat()

    profile, expected = server.get(f"{at}/profile"), as_json("profile", "demo-bad")
    assert profile["eviction_turns"] == expected["eviction_turns"]
    assert profile["per_turn_stats"] == [
        each | {"turn": each["turn_number"], "tokens_added": each["tokens_added_this_turn"]}
        for each in expected["per_turn_stats"]
    ]

    turn, context = server.get(f"{at}/turn/39"), tm.ContextReconstructor().reconstruct(session, 39)
    for name in ("total_tokens", "model_limit", "distance_to_limit", "utilization_percent", "components"):
        assert turn[name] == getattr(context, name)
    assert turn["messages"] == [
        {"role": each.role, "content": each.content, "token_count": each.token_count}
        for each in context.messages
    ]
    assert server.get(f"{at}/turn/39", offset=2, count=3)["messages"] == turn["messages"][2:5]
    assert server.get(f"{at}/turn/39", limit=500)["provenance"] == "simulated"

    fact = server.post(f"{at}/fact", {"fact_text": RULE})
    assert fact == as_json("fact", "-s", "demo-bad", "-f", RULE)
    assert (fact["first_appeared_turn"], fact["last_present_turn"], fact["disappeared_at_turn"]) == (
        1,
        29,
        30,
    )

    parted = server.post("/api/divergence", {"session_a_id": session.session_id, "session_b_id": "demo-good"})
    assert (parted["divergence_turn"], parted["cause"], len(parted["similarity_scores"])) == (
        30,
        "eviction",
        40,
    )
    assert parted["message_diff"]["added_in_b"][0].startswith(RULE)
    assert (
        server.post("/api/divergence", dict.fromkeys(("session_a_id", "session_b_id"), "last"))[
            "message_diff"
        ]
        is None
    )

    assert session.session_id in server.owner.delete(at).json()["message"]
    assert server.owner.get(f"{at}/turn/39").status_code == 404
    assert [each.name for each in tm.sessions()] == ["demo-good"]


def test_load_takes_a_file_a_parameter_or_a_body_and_stores_the_run_once(serve):
    server, text = serve(), json.dumps(TURNS)
    answers = [
        server.post("/api/session/load", files={"file": ("../../doors.json", text)}),
        server.post("/api/session/load", params={"data": text}),
        server.post("/api/session/load", TURNS),
    ]
    (stored,) = tm.sessions()
    assert [(each["session_id"], each["is_new"]) for each in answers] == [
        (stored.id, n == 0) for n in range(3)
    ]
    session = tm.load(stored.id)
    expected = {"turn_count": 2, "model": "gpt-4o", "format": "generic_json", "eviction_turns": [1]}
    assert answers[0].items() >= (expected | {"max_tokens": session.max_tokens, "name": "doors"}).items()
    assert session.record.metadata.source["path"] == "doors.json"


def test_every_real_file_loads_and_every_panel_of_it_fits_the_schema(public_data, serve):
    server = serve()
    folders = ("claude_code", "codex", "langfuse", "langsmith", "mini_swe_agent", "otel")
    for path in sorted(path for folder in folders for path in (public_data / folder).rglob("*.json*")):
        loaded = server.post("/api/session/load", files={"file": (path.name, path.read_bytes())})
        at = f"/api/viewer/{loaded['session_id']}"
        overview = server.until(f"{at}/overview", lambda overview: overview["is_whole"])
        rows, turn = server.get(f"{at}/steps"), tm.load(loaded["session_id"]).turns[-1]
        assert [sum(parts) for parts in overview["parts"]] == [row["tokens"] for row in rows], path
        shown = server.get(f"{at}/context/{turn.turn_number}/rows", whole=True)
        items = [item for row in shown if row["kind"] == "messages" for item in row["items"]]
        for item, message in zip(items, turn.messages, strict=True):
            assert all(
                message.content[each["start"] :].startswith(each["text"]) for each in item["pieces"]
            ), path


@pytest.mark.parametrize("tested", ["requests", "files"])
def test_a_bad_request_is_told_its_cause(serve, tested):
    server, run = serve(), record_requests([[said("user", "Hi")]])
    at, client = f"/api/session/{run.id}", server.owner
    as_json_text = {"content-type": "application/json"}
    cases = {
        "requests": lambda: [
            (client.get("/api/session/nope/profile"), 404, "no session with the id or name 'nope'"),
            (client.get(f"{at}/turn/9"), 400, "has steps 1 to 1"),
            (client.get(f"{at}/turn/one"), 400, "n in the path: input should be a valid integer"),
            (client.get(f"{at}/turn/1?limit=0"), 400, "limit in the query"),
            (client.get(f"{at}/turn/1?strategy=os:getcwd"), 400, "strategy in the query"),
            (client.post(f"{at}/fact", json={}), 400, "fact_text in the body: field required"),
            (client.post(f"{at}/fact", json={"fact_text": " "}), 400, "a fact must be some text"),
            (client.post(f"{at}/fact", json={"fact_text": "(", "regex": True}), 400, "regular expression"),
            (client.post(f"{at}/fact", content="{", headers=as_json_text), 400, "the body is not JSON"),
            (client.post(f"{at}/fact", content="fact"), 400, "must be a JSON object"),
            (client.post("/api/divergence", json={"session_a_id": run.id, "session_b_id": "x"}), 404, "'x'"),
            (client.post(f"{at}/export", json={"redacts": ["x"]}), 400, "redacts in the body"),
            (client.delete("/api/session/last"), 404, "no session with the id 'last'"),
            (client.delete(f"/api/session/{run.id[:4]}"), 404, "no session"),
            (client.get("/api/nothing"), 404, "no route GET /api/nothing"),
            (client.put("/api/sessions"), 405, "no route PUT /api/sessions"),
        ],
        "files": lambda: [
            (client.post("/api/session/load"), 400, "no run was sent"),
            (client.post("/api/session/load", files={"other": ("a.json", "{}")}), 400, "no run was sent"),
            (client.post("/api/session/load", files={"file": ("a.json", "")}), 400, "a.json is empty"),
            (client.post("/api/session/load", files={"file": ("a.json", b"\xff\x00\xfe")}), 400, "a.json"),
            (client.post("/api/session/load", params={"data": "{"}), 400, "upload.json: line 1"),
            (client.post("/api/session/load", json={"a": 1}), 400, "no format that can be imported"),
            (client.post("/api/session/load?format=csv", json=TURNS), 400, "unknown format 'csv'"),
        ],
    }
    for response, status, cause in cases[tested]():
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert len(tm.sessions()) == 1


def test_values_that_json_libraries_stumble_on_arrive_whole(serve):
    body = {"seed": 123456789012345678901234567890, "t": float("nan"), "messages": [said("user", "a\ud83d")]}
    server, run = serve(), record_requests([body])
    assert server.get(f"/api/session/{run.id}/turn/1")["messages"][0]["content"] == "a\ud83d"
    assert "123456789012345678901234567890" in server.get(f"/api/viewer/{run.id}/context/1/raw")["request"]


def test_a_run_that_is_being_recorded_is_seen_to_grow_and_cannot_be_deleted(serve, chat):
    server = serve()
    with tm.record("live") as run:
        for steps in (1, 2):
            chat()
            assert len(server.get(f"/api/session/{run.id}/profile")["per_turn_stats"]) == steps
            server.until(
                f"/api/viewer/{run.id}/overview", lambda overview, n=steps: len(overview["parts"]) == n
            )
        assert "still being written" in refusal(server.owner.delete(f"/api/session/{run.id}"))[1]
    server.until(
        f"/api/viewer/{run.id}/overview", lambda overview: overview["session"]["status"] == "completed"
    )


def test_damage_is_named_and_spoils_nothing_else(serve):
    run = record_requests([[said("user", "One")], [said("user", "Two")]])
    shutil.copytree(run.path, run.path.with_name("broken"))
    (run.path.with_name("broken") / "metadata.json").write_text("{")
    (run.path / "contexts/step-002.json").write_text("{")
    server = serve()
    assert {each["status"] for each in server.get("/api/sessions")["sessions"]} == {"completed", "unreadable"}
    assert "metadata.json" in refusal(server.owner.get("/api/viewer/broken/overview"))[1]
    overview = server.until(f"/api/viewer/{run.id}/overview", lambda overview: overview["is_whole"])
    assert "step-002.json" in overview["cautions"][0]["text"]
    assert server.get(f"/api/viewer/{run.id}/context/1")["head"]["message_count"] == 1
    assert server.owner.delete("/api/session/broken").status_code == 200


def test_requests_at_once_get_the_answers_that_they_would_alone(demo, serve):
    paths = [
        f"/api/session/demo-bad/turn/{n}{query}" for n in range(1, 41, 3) for query in ("", "?limit=600")
    ]
    crowded, alone = serve(), serve()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: crowded.owner.get(path).json(), paths))
    assert answers == [alone.owner.get(path).json() for path in paths]


def test_sessions_are_searched_filtered_and_paged(serve):
    for name in ("alpha one", "beta", "alpha two"):
        record_requests([[said("user", "Hi")]], name=name)
    server = serve()

    def names(**query):
        return [each["name"] for each in server.get("/api/sessions", **query)["sessions"]]

    assert names(search="ALPHA") == ["alpha two", "alpha one"]
    assert names(offset=1, count=1) == ["beta"]
    assert names(status="failed") == []


def test_sub_agent_files_join_the_run_that_they_are_sent_with(public_data, serve):
    paths = sorted((public_data / "codex").glob("rollout-subagents*"))
    loaded = serve().post(
        "/api/session/load", files=[("file", (each.name, each.read_bytes())) for each in paths]
    )
    expected = tm.load(public_data / "codex/rollout-subagents.jsonl")
    assert [(each["name"], each["turn_count"]) for each in loaded["sessions"]] == [
        (expected.name, expected.turn_count)
    ]
