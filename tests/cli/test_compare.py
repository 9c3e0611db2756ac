"""Several forks from one step, and their place in `sessions`."""

import json
import sys

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.provider import Provider, failure, streamed
from tests.support.records import as_json, timemachine, write_script
from tests.support.stories import Model, record_eviction

FORK = ["fork", "last", "--step", 9, "--yes"]


def rows(comparison, *names):
    return [tuple(row[name] for name in names) for row in comparison["variants"]]


def test_prompts_from_flags_are_compared_by_running_the_agent(record_agent, provider):
    parent = record_agent()
    flags = ["--system", "Be a pirate.", "--system", "Be plain.", "--samples", 2]
    comparison = as_json(*FORK, *flags, "--expect", "aye", "--expect-tool", "count", "--concurrency", 2)
    assert rows(comparison, "name", "passes", "samples", "steps", "tokens") == [
        ("Be a pirate.", 2, 2, 2, 254),
        ("Be plain.", 0, 2, 2, 254),
    ]
    assert comparison["calls"] == len(provider.requests) == 8
    assert (
        comparison["cost"] == pytest.approx(4 * comparison["variants"][0]["cost"]) and comparison["cost"] > 0
    )
    for row in comparison["variants"]:
        for record in row["records"]:
            fork = tm.load(record["id"])
            assert (fork.metadata["parent"], fork.turn(10).messages[0].content) == (
                parent.session_id,
                row["name"],
            )
    assert tm.load("last").session_id == parent.session_id


def test_a_file_of_variants_gives_a_table_and_a_short_tree(provider, tmp_path):
    run = record_eviction(provider)
    variants = '[[variant]]\n[[variant]]\nname = "put back"\nrestore = ["1:1"]\n'
    variants += '[[variant]]\nmodel = "o3"\nedit = { 1 = "Hi" }\nset.top_p = 1\n'
    (tmp_path / "ways.toml").write_bytes(variants.replace("\n", "\r\n").encode("utf-8-sig"))
    result = timemachine(
        "fork",
        "run",
        "--step",
        2,
        "--direct",
        "--variants",
        "ways.toml",
        "--samples",
        6,
        "--expect",
        "eu-west",
        input="y\n",
    )
    assert "18 forks" in result.stderr and "about 18 calls to gpt-4o, o3" in result.stderr
    table = [line.split() for line in result.stdout.splitlines()[1:4]]
    assert table[0][-4:] == ["steps", "tokens", "cost", "time"]
    assert (table[1][:3], table[2][:5]) == (
        ["unchanged", "0/6", "0%–39%"],
        ["put", "back", "6/6", "61%–100%", "0.002"],
    )
    sample = next(each for each in tm.sessions() if each.sample and each.sample["variant"] == "put back")
    own = tm.fork(sample.id, 2).run_direct()
    listed = timemachine("sessions").stdout.splitlines()
    assert [line.split()[:2] for line in listed[1:4]] == [[run.id, "run"], ["├", sample.id], ["│", "└"]]
    assert own.id in listed[3] and sorted(line.split()[1] for line in listed[4:-1]) == ["5", "6", "6"]
    assert len(timemachine("sessions", "--all").stdout.splitlines()) - 1 == len(as_json("sessions")) == 20


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read"),
        ("", "has no variant"),
        ("[[variant]\n", "is not TOML"),
        ('[terse]\nsystem = "x"', "[[variant]]"),
        ('[[variant]]\n[[variant]]\nprompt = "x"', "variant 2: unknown key 'prompt'"),
        ("[[variant]]\nsystem = 3", "needs a text"),
        ("[[variant]]\ninsert = [1]", "wrong shape"),
        ("[[variant]]\n[[variant]]\ndrop = [99]", "'drop 99': message 99 is out of range"),
    ],
)
def test_a_bad_variant_is_named_before_any_is_run(provider, tmp_path, text, cause):
    record_eviction(provider)
    if text is not None:
        (tmp_path / "ways.toml").write_text(text)
    result = timemachine("fork", "run", "--step", 2, "--direct", "--variants", "ways.toml", "--yes")
    assert (result.returncode, provider.requests) == (2, []) and cause in result.stderr


def test_a_variants_own_server_gets_no_other_servers_key(provider):
    record_eviction(provider)
    other = Provider()
    try:
        variants = [{}, {"base_url": f"{other.url}/v1", "model": "llama"}]
        tm.compare(
            "run",
            2,
            variants,
            api_key_env="OPENAI_API_KEY",
            headers={"x-token": "abc"},
            direct=True,
            yes=True,
        )
    finally:
        other.stop()
    assert provider.requests[0].headers["x-token"] == "abc"
    assert (
        other.requests[0].headers["authorization"] == "Bearer none"
        and "x-token" not in other.requests[0].headers
    )


def test_nothing_is_forked_unless_agreed(record_agent, provider):
    record_agent()
    result = timemachine(*FORK[:-1], "--samples", 3)
    assert "about 6 calls" in result.stderr and "tools for real" in result.stderr
    assert (result.returncode, provider.requests, len(tm.sessions())) == (2, [], 1)


@pytest.mark.parametrize("way", [[], ["--direct"]])
def test_the_budget_stops_it_and_the_same_command_resumes_it(record_agent, provider, way):
    record_agent()
    command = [*FORK, *way, "--samples", 3]
    assert rows(as_json(*command, "--max-calls", 5), "samples") == [(2,)] and len(provider.requests) == 4
    resumed = as_json(*command)
    assert (resumed["reused"], resumed["stopped"], len(provider.requests)) == (2, None, 6)
    assert timemachine("sessions").stdout.count("3 samples") == 1
    assert as_json(*command)["reused"] == 0


@pytest.mark.parametrize("way", [[], ["--direct"]])
@pytest.mark.parametrize("cap", [["--max-calls", 3], ["--max-cost", 0.34, "--price", "0,10000"]])
def test_a_long_fork_is_cut_at_the_budget_and_not_counted(record_agent, provider, way, cap):
    record_agent()
    comparison = as_json("fork", "last", "--step", 2, "--yes", "--expect", "done", *way, *cap)
    assert len(provider.requests) == 3 and cap[0] in comparison["stopped"]
    assert rows(comparison, "passes", "samples", "errors") == [(0, 0, 0)]


def test_a_fork_that_meets_an_api_error_is_replaced_and_not_counted(provider):
    record_eviction(provider)
    provider.queue(*[failure(500)] * 3)
    options = {"expect": "eu-west-1", "samples": 2, "direct": True, "yes": True, "concurrency": 1}
    (row,) = tm.compare("run", 2, [{"restore": "1:1"}], **options).variants
    assert (row.passes, row.samples, row.errors, tm.load(row.uncounted[0]).status) == (2, 2, 1, "failed")
    provider.model = lambda request: (
        failure(400, "no such model") if b"o9" in request.raw else Model()(request)
    )
    result = timemachine(
        "fork",
        "run",
        "--step",
        2,
        "--direct",
        "--model",
        "o9",
        "--model",
        "o3",
        "--expect",
        "to",
        "-y",
        "--json",
    )
    assert result.returncode == 1
    assert rows(json.loads(result.stdout), "passes", "samples", "error") == [
        (0, 0, "HTTP 400: no such model"),
        (1, 1, None),
    ]


@pytest.mark.parametrize("way", [[], ["--direct"]])
def test_retries_count_against_max_calls(record_agent, provider, way):
    record_agent()
    provider.model = lambda request: failure(429)
    assert timemachine(*FORK, *way, "--samples", 2, "--max-calls", 2).returncode == 0
    assert len(provider.requests) == 2


@pytest.mark.parametrize("fault", ["caught", "broken stream"])
def test_an_error_that_the_agent_hides_is_still_no_failed_check(provider, tmp_path, fault):
    source = """
        import contextlib, openai
        client = openai.OpenAI(max_retries=0)
        for text in ("One", "Two"):
            with contextlib.suppress(openai.APIError):
                messages = [{"role": "user", "content": text}]
                list(client.chat.completions.create(model="gpt-4o", messages=messages, stream=True))
    """
    assert (
        timemachine("record", "--", sys.executable, write_script(tmp_path / "agent.py", source)).returncode
        == 0
    )
    provider.queue(
        failure(500) if fault == "caught" else streamed(replies.sse("chat", replies.body("chat"))[:2])
    )
    comparison = as_json("fork", "last", "--step", 1, "--expect", "hello", "--yes")
    assert rows(comparison, "passes", "samples", "errors") == [(1, 1, 1)]


def test_the_shell_samples_its_draft(provider):
    record_eviction(provider)
    commands = "fork 2\nrestore 1:1\ncontinue --samples 2 direct --expect eu-west -y\nshow\n"
    shown = timemachine("replay", input=commands).stdout
    assert " 2/2 " in shown and "═══ Fork at step 2" in shown
