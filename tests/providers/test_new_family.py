"""A made-up fourth family, added with one line, is recorded, shown, rerun and forked like the others."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

import context_time_machine as tm
from context_time_machine.providers import FAMILIES, content
from context_time_machine.providers.editing import RequestEditor, ToolRequest
from context_time_machine.providers.endpoints import classify
from context_time_machine.providers.family import ApiRoute, Family
from context_time_machine.providers.framing.ndjson import NDJSON
from context_time_machine.providers.neutral import NeutralReply, Usage, utterance
from context_time_machine.providers.streams.assembly import Assembler, settle
from context_time_machine.providers.vendor import Vendor
from context_time_machine.records.format.reader import Record

KEY = "parrot-key-3f9a1c7e5b2d4860"
SECRET = "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z" * 2


class ParrotVendor(Vendor):
    name, title = "aviary", "Aviary"
    official_url = "https://parrot.invalid"
    base_url_variable = "PARROT_URL"
    key_variables = ("PARROT_API_KEY",)


class ParrotAssembler(Assembler):
    CONTINUED = frozenset({"more"})

    def __init__(self):
        super().__init__()
        self._turn, self._last = {"who": "assistant"}, {}

    def _add(self, event):
        if "more" in event:
            self._append(self._turn, "say", event, "more")
        elif "run" in event:
            self._turn |= event
        else:
            self._last, self.answered, self.done = event, True, True

    def _summary(self):
        return self._last

    def _result(self):
        return self._last | {"turn": settle(self._turn)}


class ParrotEditor(RequestEditor):
    def message(self, role, text):
        return self.entry([{"who": role.value, "say": text}])

    def calls_in(self, item):
        return [ToolRequest(item["ref"], item["run"], "{}", item)] if "run" in item else []

    def answered_by(self, item):
        return item["ref"] if item["who"] == "tool" else None

    def with_text(self, entry, text):
        return self.entry([entry.items[0] | {"say": text}])

    def without_calls(self, entry, ids):
        return None

    def without_reasoning(self, entry):
        return entry

    def reply_items(self, reply):
        return [reply["turn"]]

    def result(self, call, text, *, is_error=False):
        return self.entry([{"who": "tool", "ref": call.id, "say": text}])


class Parrot(Family):
    name = "parrot"
    vendor = ParrotVendor()
    routes = (ApiRoute("/api/squawk", (b'"turns"',)),)
    path = "/api/squawk"
    framing = NDJSON
    history_field = "turns"
    system_field = "setup.persona"
    tool_fields = ("setup.tricks",)

    def read_item(self, item):
        if item["who"] == "tool":
            return [utterance("tool", [content.tool_result(item["say"], item["ref"])])]
        calls = [content.tool_call(item["run"], {}, item["ref"])] if "run" in item else []
        return [utterance(item["who"], content.read_content(item.get("say")) + calls)]

    def read_reply(self, body):
        return NeutralReply(self.read_item(body["turn"]) if "turn" in body else [], body.get("why"))

    def read_usage(self, body):
        return Usage(body["heard"], body["spoke"]) if "heard" in body else None

    def assembler(self):
        return ParrotAssembler()

    def new_editor(self):
        return ParrotEditor(self)


class Handler(BaseHTTPRequestHandler):
    """It calls a tool, and then repeats its persona and the first thing that it was told."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((request, self.headers["authorization"]))
        words = f"{request['setup']['persona']} {request['turns'][0]['say']}"
        lines = [{"more": words[start : start + 5]} for start in range(0, len(words), 5)]
        lines = lines if request["turns"][-1]["who"] == "tool" else [{"run": "peck", "ref": "r1"}]
        self.send_response(200)
        self.send_header("content-type", "application/x-ndjson")
        self.end_headers()
        self.wfile.write(
            "\n".join(map(json.dumps, [*lines, {"why": "done", "heard": 30, "spoke": 4}])).encode()
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    FAMILIES.add(Parrot())
    classify.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("PARROT_URL", server.url)
        monkeypatch.setenv("PARROT_API_KEY", KEY)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    FAMILIES.pop("parrot", None)
    classify.cache_clear()


@tm.tool
def peck():
    return "a seed"


def agent(url, question="Who is there?"):
    turns, setup = [{"who": "user", "say": question}], {"persona": "Polly.", "tricks": [{"name": "peck"}]}
    while True:
        request = {"model": "grey", "setup": setup, "turns": turns}
        reply = httpx2.post(f"{url}/api/squawk", json=request, headers={"authorization": f"Bearer {KEY}"})
        lines = [json.loads(line) for line in reply.text.split("\n")]
        if "run" not in lines[0]:
            return "".join(line.get("more", "") for line in lines)
        turns += [{"who": "assistant"} | lines[0], {"who": "tool", "ref": lines[0]["ref"], "say": peck()}]


@pytest.fixture
def run(server):
    with tm.record("parrot") as run:
        assert agent(server.url) == "Polly. Who is there?"
    server.requests.clear()
    return run


def test_it_is_recorded_and_shown(run):
    session = tm.load(run.id)
    turn = session.turn(2)
    assert (session.turn_count, turn.api, turn.status, turn.usage[:2]) == (2, "parrot", "complete", (30, 4))
    assert [message.content for message in turn.messages] == ["Polly.", "Who is there?", "peck({})", "a seed"]
    assert [tool.name for tool in turn.context.tools] == ["peck"]
    assert [message.content for message in turn.reply] == ["Polly. Who is there?"]
    record = Record(run.path)
    assert list(record.snapshot(record.attempts[2][0]).lists["turns"]) == [1, 2, 3]


def test_it_is_rerun_with_no_server(run, server):
    with tm.rerun(run.id) as rerun:
        assert agent(server.url) == "Polly. Who is there?"
    assert (rerun.report.steps, server.requests) == (2, [])


def test_it_is_forked_with_its_agent(run, server):
    with tm.fork(run.id, step=2, system="Kiki.", edit={1: "Hello?"}):
        assert agent(server.url) == "Kiki. Hello?"
    ((sent, _),) = server.requests
    assert sent["setup"] == {"persona": "Kiki.", "tricks": [{"name": "peck"}]}


def test_it_is_forked_directly_with_its_own_key(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    result = tm.fork(run.id, step=1, system="Kiki.").run_direct()
    assert result.replies[-1]["after"] == "Kiki. Who is there?"
    assert [key for _, key in server.requests] == [f"Bearer {KEY}"] * 2


def test_a_secret_split_across_its_lines_is_masked(server):
    with tm.record("parrot") as run:
        assert SECRET in agent(server.url, SECRET)
    (reply,) = tm.load(run.id).turn(2).reply
    assert reply.content.startswith("Polly. [masked:") and SECRET[-12:] not in reply.content


def test_what_it_does_not_define_is_refused(run):
    with pytest.raises(tm.TimeMachineError, match="cannot be converted to or from the parrot API"):
        tm.fork(run.id, step=1, model="m").run_direct(provider="chat")


def test_a_version_that_lacks_it_says_so(run, server):
    del FAMILIES["parrot"]
    with pytest.raises(
        tm.TimeMachineError, match="the API family 'parrot' is not one that this version knows"
    ):
        tm.load(run.id).turn(1).messages  # noqa: B018
