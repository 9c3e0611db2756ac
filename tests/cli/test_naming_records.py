"""Records as arguments and as flags, and by the start of a name."""

import json
import shutil

import click
import pytest

import context_time_machine as tm
from context_time_machine.cli import timemachine as command_group
from tests.cli.test_commands import assert_one_line_error
from tests.support.records import as_json, record_requests, said, timemachine

RULE = "Refunds over $500 need approval"
NO_MODEL = ("--embedding-model", "none")


@pytest.fixture
def ids():
    system, later = said("system", "Be brief"), [said("assistant", "Noted"), said("user", "Next")]
    kept, lost = [system, said("user", RULE)], [system, *later]
    runs = {"refunds": [kept, kept + later], "refunds-trimmed": [kept, lost], "search": [lost]}
    return {name: record_requests(requests, name=name).id for name, requests in runs.items()}


def test_arguments_and_flags_give_the_same(ids):
    fact = as_json("fact", "refunds-trimmed", RULE, *NO_MODEL)
    assert fact["disappeared_at_turn"] == 2
    assert fact == as_json("fact", "-s", "refunds-trimmed", "-f", RULE, *NO_MODEL)
    assert fact == as_json("fact", "refunds-t", "-f", RULE, *NO_MODEL)
    across = as_json("fact", "--all", RULE, "--jobs", 1, *NO_MODEL)
    assert across == as_json("fact", "--all", "-f", RULE, "--jobs", 1, *NO_MODEL)
    parted = as_json("diverge", "refunds", "refunds-trimmed", *NO_MODEL)
    assert parted["divergence_turn"] == 2
    assert parted == as_json("diverge", "-a", "refunds", "-b", "refunds-trimmed", *NO_MODEL)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["fact", "a", "text", "-s", "b"], "REC is given twice"),
        (["fact", "a", "text", "-f", "more"], "TEXT is given twice"),
        (["fact", "a", "two", "words"], "extra argument"),
        (["fact", "only the text"], "the fact is missing"),
        (["fact", "--all", "a", "text"], "--all takes no record"),
        (["diverge", "a"], "two records"),
        (["diverge", "a", "b", "c"], "extra argument"),
        (["diverge", "a", "b", "-b", "c"], "B is given twice"),
    ],
)
def test_too_much_or_too_little_is_refused(command, words):
    assert_one_line_error(timemachine(*command), words)


def test_the_start_of_a_name_opens_its_newest_record_and_a_whole_name_wins(ids):
    assert [tm.load(start).session_id for start in ("refunds", "refunds-", "s")] == list(ids.values())
    assert tm.load("sea").session_id == ids["search"]
    newer = record_requests([], name="search")
    assert tm.load("sea").session_id == newer.id
    with pytest.raises(tm.TimeMachineError, match=r"2 records start with 'ref' \(refunds-trimmed, refunds\)"):
        tm.load("ref")


def test_a_start_that_fits_an_id_and_another_records_name_is_ambiguous(ids):
    folder = tm.load("search").path
    folder.rename(folder.with_name("refunds-t0"))
    with pytest.raises(tm.TimeMachineError, match=r"\(refunds-t0, refunds-trimmed\)"):
        tm.delete("refunds-t")


def test_a_deleted_records_id_is_not_taken_for_the_start_of_another():
    run = record_requests([])
    later = shutil.copytree(run.path, run.path.with_name(f"{run.id}-2"))
    tm.delete(run.id)
    for use in (tm.delete, tm.load):
        with pytest.raises(tm.TimeMachineError, match="no record"):
            use(run.id)
    assert later.is_dir()


def test_a_file_wins_over_a_record_that_starts_with_its_name(ids, tmp_path):
    (tmp_path / "sea").write_text(json.dumps([said("user", "From the file"), said("assistant", "Yes")]))
    assert tm.load("sea").turn(1).messages[0].content == "From the file"


def test_the_start_of_a_name_changes_nothing(ids):
    assert as_json("delete", "refunds") == {"deleted": [ids["refunds"]]}
    for command in (["delete", "refunds"], ["outcome", "refunds", "failed"], ["outcome", "sea", "--clear"]):
        assert_one_line_error(timemachine(*command), "give its whole name")
    with pytest.raises(tm.TimeMachineError, match="give its whole name"):
        tm.outcome("sea", score=0)
    assert as_json("outcome", "sea") == {"id": ids["search"], "outcome": None}
    assert [row.outcome for row in tm.sessions()] == [None, None]


def test_the_server_reads_by_the_start_of_a_name_and_changes_nothing_by_it(ids, serve):
    client = serve().owner
    assert client.get("/api/viewer/sea/overview").json()["session"]["session_id"] == ids["search"]
    assert "refunds-trimmed, refunds" in client.get("/api/session/ref/profile").json()["error"]
    assert client.put("/api/session/sea/outcome", json={"passed": True}).status_code == 400
    assert client.delete("/api/session/sea").status_code == 404
    assert [row.outcome for row in tm.sessions()] == [None] * 3


def test_the_shell_profiles_lists_and_exports_as_the_commands_do(ids, tmp_path):
    typed = [
        "profile full --price 1,2",
        "sessions --name 'ref*'",
        "export shell.md --step 1",
        "export a -o b",
    ]
    printed = timemachine("replay", "refunds-t", input="\n".join(typed)).stdout.split("(replay) ")[1:]
    profile, listing, exported, refused = (answer.partition("\n")[2] for answer in printed)
    assert profile == timemachine("profile", "refunds-t", "--full", "--price", "1,2").stdout
    assert listing == timemachine("sessions", "--name", "ref*").stdout
    assert exported.startswith("Wrote shell.md") and refused.startswith("error: give one file")
    markdown = timemachine("export", "refunds-t", "--format", "markdown", "--step", 1, "-o", "-").stdout
    assert (tmp_path / "shell.md").read_text() == markdown


def test_every_argument_and_flag_has_help():
    for command in command_group.commands.values():
        for parameter in command.get_params(click.Context(command)):
            parameter.get_help_record(click.Context(command))
            assert parameter.help, f"{command.name} {parameter.name}"
