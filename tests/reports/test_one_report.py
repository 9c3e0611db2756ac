"""The shell, the commands, the web and the exports say the same about one record."""

import ast
import json
import re
from importlib import import_module

import context_time_machine as tm
from context_time_machine.providers import FAMILIES
from tests.support.records import ROOT, timemachine

FACT = "Refunds over $500 need approval from a manager"
STEP = 39


def test_every_front_end_says_the_same(demo, serve):
    server, base = serve(), "/api/viewer/demo-bad"
    overview = server.until(f"{base}/overview", lambda found: found["is_whole"])
    steps, context = server.get(f"{base}/steps"), server.get(f"{base}/context/{STEP}")
    rows = server.get(f"{base}/context/{STEP}/rows", whole=True)
    fact = server.post(f"{base}/fact", {"fact_text": FACT})
    typed = ["timeline", f"context {STEP} full", f"fact {FACT}", "profile full"]
    answers = timemachine("replay", "demo-bad", input="\n".join(typed)).stdout.split("(replay) ")[1:]
    timeline, shown, life, profile = (answer.partition("\n")[2] for answer in answers)
    markdown = tm.export("demo-bad", "run.md", facts=[FACT], step=STEP).read_text()
    page = tm.export("demo-bad", "run.html", facts=[FACT], step=STEP).read_text()
    offline = json.loads(re.search(r'id="report" type="application/json">(.*?)</script>', page)[1])

    assert timemachine("show", "demo-bad", "--step", STEP).stdout == shown
    assert timemachine("fact", "demo-bad", FACT).stdout == life
    assert (offline["steps"], offline["facts"]) == (steps, [fact])
    assert offline["contexts"][STEP - 1]["head"] == context["head"]

    table = re.findall(r"^\| \d+ \|.*", markdown, re.MULTILINE)
    for step, *printed in zip(steps, timeline.splitlines()[1:], table, strict=True):
        assert all(f"{step['tokens']:,}" in row and step["gist"][:60] in row for row in printed)

    head = context["head"]
    size = f"{head['message_count']} messages · {head['tokens']:,} tokens ({head['token_source']}"
    texts = [
        piece["text"]
        for row in rows
        if row["kind"] in ("messages", "reply")
        for item in row["items"]
        for piece in item["pieces"]
    ]
    assert len(texts) > head["message_count"] > 50
    for text in (size, *texts):
        assert text in shown and text in markdown
    assert f"─── Reply · {rows[head['landmarks']['reply']]['label']}\n" in shown

    (lane,) = fact["lanes"]
    assert [event["sign"] for event in lane["events"]] == ["+", "-"]
    for event in lane["events"]:
        quoted = [text for quote in event["quotes"] for text in (quote["passage"]["text"], quote["where"])]
        for text in (fact["verdict"], event["text"], *event["remarks"], *quoted):
            assert text in life and text in markdown

    losses = re.findall(r"^step (\d+): (eviction of .*)", profile, re.MULTILINE)
    assert [int(step) for step, _ in losses] == overview["evictions"] != []
    assert all(f"**Step {step}:** {loss}" in markdown for step, loss in losses)
    assert server.post(f"{base}/draft", {"step": STEP})["families"] == list(FAMILIES)


def test_the_terminals_views_take_only_types_from_analysis():
    taken = {
        f"{path.name}: {alias.name}": getattr(import_module(node.module), alias.name)
        for path in (ROOT / "context_time_machine" / "cli" / "views").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("context_time_machine.analysis")
        for alias in node.names
    }
    assert taken and [name for name, value in taken.items() if not isinstance(value, type)] == []
