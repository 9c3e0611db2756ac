"""Valid files of every importable format, and seeded ways to spoil them."""

import copy
import json
import random
from contextlib import suppress
from pathlib import Path

from transcripts import FORMATS, write_transcript

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.logs import call, chat, claude_line, codex_counts, codex_line, codex_says, result
from tests.support.records import said

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, 2**70, -(2**70), 10**400, 1e308, 1e-320),
    *(float("nan"), float("inf"), float("-inf"), "NaN", "inf", "1e999", "9" * 5000, "²", "٣", "-1"),
    *("", " ", "\0", "x\ud83d", "\ude00", "[", "{}", "null", '"@payload:1"', "@payload:1", "../..", "*", "/"),
    *("x" * 300, "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59", "data:", '{"a": NaN}', '["\\ud83d"]'),
    *([], [None], [[]], [{}], [1, 2], ["user", None], {}, {"a": {}}, {"": None}, {"\ud83d": 1}),
    *({"$": "json"}, {"type": []}, {"role": {}}, [{"type": "tool_result"}], [{"type": "tool_use"}]),
]
# Fields and values that importers act on, and that the samples may lack.
WORDS = [
    *("role", "content", "type", "id", "messages", "turns", "turn", "tools", "functions", "system", "model"),
    *("usage", "metadata", "response", "parts", "tool_calls", "function_call", "token_count", "timestamp"),
    *("previous_response_id", "error", "name", "input", "output", "reasoning", "exit", "tool", "assistant"),
    *("isMeta", "isCompactSummary", "isApiErrorMessage", "attachment", "child_runs", "total_tokens", "lc"),
    *("context_window", "instructions", "max_tokens", "thinking", "compaction", "image", "events", "status"),
]


def samples(folder):
    """Each is a list of a file's lines."""
    found = []
    for format in FORMATS:
        write_transcript(path := Path(folder, "sample"), 5, format, page_bytes=20, image_bytes=9)
        found.append([json.loads(line) for line in path.read_text().splitlines()])
    use = {"type": "tool_use", "id": "c", "name": "Task", "input": {"subagent_type": "scout", "prompt": "go"}}
    answer = {"type": "tool_result", "tool_use_id": "c", "content": "found"}
    kept = {"preservedSegment": {"headUuid": "a", "tailUuid": "r", "anchorUuid": "s"}}
    cleared = {"compactedToolIds": ["c"]}
    claude = [
        claude_line("u", None, "user", "q"),
        claude_line("a", "u", "assistant", [use]),
        claude_line("x", None, "user", "go", isSidechain=True),
        claude_line("y", "x", "assistant", "gone", isSidechain=True),
        claude_line("r", "a", "user", [answer]),
        claude_line("b", None, "system", "", subtype="compact_boundary", compactMetadata=kept),
        claude_line("s", "b", "user", "summary", isCompactSummary=True),
        claude_line("m", "s", "system", "", subtype="microcompact_boundary", microcompactMetadata=cleared),
        claude_line("z", "m", "assistant", "done"),
        claude_line("n", "z", "user", "more"),
    ]
    codex = [
        *(codex_line("session_meta", id="t"), codex_says("user", "q"), codex_says("assistant", "a")),
        *(codex_counts(9), codex_line("compacted", message="summary"), codex_says("user", "oops")),
        *(codex_line("event_msg", type="thread_rolled_back", num_turns=1), codex_says("assistant", "b")),
        codex_line("event_msg", type="error", message="overloaded"),
    ]
    anthropic = [said("user", "q"), said("assistant", [use]), said("user", [answer]), said("assistant", "a")]
    turns = [{"turn": n, "total_tokens": 9 * n, "messages": chat(n)} for n in (1, 2, 3)]
    human = {"lc": 1, "id": ["HumanMessage"], "kwargs": {"content": "q"}}
    inner = {
        "run_type": "llm",
        "inputs": {"messages": [[human]]},
        "outputs": {"generations": [[{"text": "a"}]]},
    }
    flat = {"llm.input_messages.0.message.content": "q", "llm.token_count.prompt": 9}
    return [
        *found,
        claude,
        codex,
        [{"system": "rules", "tools": [{"name": "Task", "input_schema": {}}], "messages": anthropic}],
        [[*chat(1), call("c"), result("c"), said("exit", "done")]],
        [{"model_id": "gpt-4", "metadata": {"case": 7}, "turns": turns}],
        [{"id": "1", "run_type": "chain", "child_runs": [inner | {"id": "2", "child_runs": [inner]}]}],
        [{"trace": {"id": "t"}, "observations": [{"id": "1", "type": "GENERATION", "input": chat(1)}]}],
        [[{"span_id": id, "parent_id": parent, "attributes": flat} for id, parent in ("ab", "bc", "cd")]],
    ]


def spoiled(lines, rng: random.Random) -> bytes:
    lines = copy.deepcopy(lines)
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        _mutate(lines, rng)
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    at = rng.randrange(len(data) + 1)
    cuts = [
        data[:at],
        data[at:],
        data[:at] + data[at + rng.randrange(40) :],
        data[:at] + b"\xf0\x9f" + data[at:],
    ]
    return rng.choice(cuts) if rng.random() < 0.1 else data


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _mutate(lines, rng):
    if not (places := list(_places(lines))):
        return
    holder, key = rng.choice(places)
    other, other_key = rng.choice(places)
    odd = copy.deepcopy(rng.choice([*ODD_VALUES, other[other_key], rng.choice(WORDS)]))
    match rng.randrange(10):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[rng.choice([*WORDS, str(other_key)])] = odd
        case 1 | 2 if isinstance(holder, list):
            holder.insert(rng.randrange(len(holder) + 1), copy.deepcopy(holder[key]))
        case 3:
            # Duplicate ids, and cycles of parents.
            if ids := [place for place in places if "id" in str(place[1]).lower()]:
                (holder, key), (other, other_key) = rng.choice(ids), rng.choice(ids)
            holder[key] = copy.deepcopy(other[other_key])
        case 4 if len(json.dumps(lines)) < 50_000 and "[" * 90 not in json.dumps(lines):
            for _ in range(rng.choice([1, 2, 95, 190])):
                holder[key] = [holder[key]]
        case 5:
            rng.shuffle(holder if isinstance(holder, list) else lines)
        case 6 if isinstance(holder[key], str) and holder[key].startswith(("{", "[")):
            # JSON inside a string.
            with suppress(ValueError):
                _mutate(inner := [json.loads(holder[key])], rng)
                holder[key] = json.dumps(inner[0] if inner else None)
        case 6:
            holder[key] = json.dumps(holder[key])
        case _:
            holder[key] = odd


def check(path, store=None):
    """Every step of the file opens, also once it is stored, or else the cause is named. Says which."""
    try:
        sessions = tm.SessionLoader().load_all(path)
    except BadInput as error:
        assert "importer failed" not in str(error) and "\n" not in str(error)
        return False
    if store:
        sessions += [tm.load(row.path) for row in tm.SessionLoader().store(path, dir=store)]
    for session in sessions:
        assert [turn.to_dict() for turn in session.turns]
    return True
