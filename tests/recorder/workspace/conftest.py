import pytest

from context_time_machine.recorder.workspace import snapshots


@pytest.fixture(autouse=True)
def project(isolated, tmp_path, monkeypatch):
    """The working folder, with the user's own folders outside it."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home" / "config"))
    snapshots._say_once.cache_clear()
    return folder
