"""The command that an error suggests acts on the store that the error is about."""

from context_time_machine.records.format.lines import absence_of


def test_a_deleted_records_hint_names_its_store(tmp_path):
    store = tmp_path / "other store"
    error = absence_of(store / "records" / "1-20260314T120000" / "events.jsonl")
    assert f"`timemachine sessions --dir '{store}'`" in str(error)
