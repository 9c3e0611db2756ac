"""`@pytest.mark.timemachine`: record a test when asked to, and otherwise rerun it offline.

pytest loads this in every project, so the rest of the package is imported only for a marked test.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Collection, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from context_time_machine.common.errors import RerunMismatch, TimeMachineError

if TYPE_CHECKING:
    from context_time_machine.operations.marked_tests import RecordedTest, RerunTest

_MARKER = "timemachine"
_FLAG = "--timemachine-record"
_FOLDER = "timemachine_records"
_OPTIONS = (
    "ignore",
    "live_tools",
    "allow_hosts",
    "allow_masks",
    "allow_effects",
    "in_place",
    "redact",
    "files",
)

_Hook = Generator[None, Any, Any]

# On the session: the marked test that is running.
_TEST: pytest.StashKey[RecordedTest | RerunTest] = pytest.StashKey()
_ERROR: pytest.StashKey[BaseException | None] = pytest.StashKey()
# On a module, a class or the like: the fixtures that the marked tests in it use.
_USED: pytest.StashKey[set[object]] = pytest.StashKey()
# On the session: for each shared fixture that is being set up, whether it is one of those.
_SETTING_UP: pytest.StashKey[list[bool]] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(_FLAG, action="store_true", help=f"run tests marked {_MARKER} for real, and record them")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARKER}({', '.join(_OPTIONS)}): rerun this test offline from its record, which {_FLAG} makes",
    )


# Wrappers are in pluggy's older style, which every pytest since 7 can load.
@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> _Hook:
    with _keys_for_imports(_FLAG not in args and _holds_records(early_config.rootpath)):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> _Hook:
    if isinstance(collector, pytest.Module):
        is_marked = collector.path.is_file() and f"mark.{_MARKER}".encode() in collector.path.read_bytes()
        is_marked = is_marked or _records_of(collector.path).is_dir()
    else:
        is_marked = (collector.path / "conftest.py").is_file() and _holds_records(collector.path)
    with _keys_for_imports(is_marked and not collector.config.getoption(_FLAG)):
        yield


def pytest_collection_finish(session: pytest.Session) -> None:
    for item in session.items:
        if item.get_closest_marker(_MARKER):
            _note_used(item, list(_fixtures_named_by(item)))


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: pytest.FixtureRequest) -> _Hook:
    """A shared fixture is set up by the first test that needs it, and torn down by the last in its scope."""
    if fixturedef.scope == "function":
        yield
        return
    node, tear_down = request.node, ExitStack()
    # Whatever a marked test's fixture asks for is that test's too.
    askers = request.session.stash.setdefault(_SETTING_UP, [])
    used = node.stash.setdefault(_USED, set())
    if _TEST in request.session.stash or any(askers):
        used.add(fixturedef)
    # Finalizers run last first, so these two go around the fixture's own.
    request.addfinalizer(tear_down.close)
    with _around_shared(fixturedef, node):
        askers.append(fixturedef in used)
        yield
        askers.pop()
    request.addfinalizer(lambda: tear_down.enter_context(_around_shared(fixturedef, node)))


def _around_shared(fixture: Any, node: pytest.Collector) -> AbstractContextManager[None]:
    test = node.session.stash.get(_TEST, None)
    if fixture not in node.stash.get(_USED, ()):
        return test.paused() if test else nullcontext()
    if test or node.config.getoption(_FLAG):
        return nullcontext()
    from context_time_machine.operations.marked_tests import without_a_model

    return without_a_model(fixture.argname)


def _fixtures_named_by(item: pytest.Item) -> Iterator[object]:
    for name, overrides in getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).items():
        for fixture in reversed(overrides):
            yield fixture
            if name not in fixture.argnames:
                break  # It does not ask for the one that it overrides.


def _note_used(item: pytest.Item, fixtures: Collection[object]) -> None:
    for node in item.listchain():
        node.stash.setdefault(_USED, set()).update(fixtures)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """This runs after the skip marks have been looked at, and before the fixtures."""
    if item.get_closest_marker(_MARKER) is None:
        return
    from context_time_machine.operations.marked_tests import RecordedTest, RerunTest
    from context_time_machine.replay.options import RerunOptions

    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers(_MARKER))):
        if marker.args or not marker.kwargs.keys() <= set(_OPTIONS):
            pytest.fail(f"the {_MARKER} marker takes only the keywords {', '.join(_OPTIONS)}", pytrace=False)
        options |= marker.kwargs
    folder, redact = _record_of(item), options.pop("redact", ())
    files = options.pop("files", False)
    try:
        settings = RerunOptions(**options).player_settings()
    except TimeMachineError as error:
        pytest.fail(str(error), pytrace=False)
    # A plugin may run a test again.
    item.stash[_ERROR] = None
    if item.config.getoption(_FLAG):
        item.session.stash[_TEST] = RecordedTest(folder, item.name, redact, files)
    elif folder.is_dir():
        advice = f"If the change is meant, record the test again with {_FLAG}."
        paths = getattr(item.config, "_tmp_path_factory", None)
        temporary = [str(paths.getbasetemp())] if paths else []
        item.session.stash[_TEST] = RerunTest(folder, settings, advice, temporary)
    else:
        missing = (
            f"there is no record at {os.path.relpath(folder)}; make it with `pytest {_FLAG}`, and commit it"
        )
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail(missing, pytrace=False)
        pytest.skip(missing)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> _Hook:
    test = item.session.stash.get(_TEST, None)
    if test is not None:
        test.begin_body()
    outcome = yield
    if test is not None:
        _judge(outcome, test.check, outcome.excinfo and outcome.excinfo[1])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> _Hook:
    # Only afterwards does a unittest failure show.
    yield
    if call.excinfo is not None and _TEST in item.session.stash:
        item.stash[_ERROR] = call.excinfo.value


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> _Hook:
    if _TEST in item.session.stash:
        # These include what it asked for with `getfixturevalue`.
        _note_used(item, getattr(getattr(item, "_request", None), "_fixture_defs", {}).values())
    outcome = yield
    if test := item.session.stash.get(_TEST, None):
        del item.session.stash[_TEST]
        _judge(outcome, test.finish, item.stash[_ERROR] or (outcome.excinfo and outcome.excinfo[1]))


def _keys_for_imports(is_needed: bool) -> AbstractContextManager[None]:
    """A module may make its client as it is imported, and that needs a key."""
    if not is_needed:
        return nullcontext()
    from context_time_machine.replay.player.keys import USUAL_VARIABLES, placeholder_keys

    return placeholder_keys(USUAL_VARIABLES)


def _holds_records(folder: Path) -> bool:
    return any(any(folder.glob(f"{above}{_FOLDER}")) for above in ("", "*/", "test*/*/"))


def _judge(outcome: Any, verdict: Any, error: BaseException | None) -> None:
    try:
        verdict(error)
    except (RerunMismatch, OSError) as failure:
        outcome.force_exception(pytest.fail.Exception(str(failure), pytrace=False))


def _records_of(module: Path) -> Path:
    return module.parent / _FOLDER / module.stem


def _record_of(item: pytest.Item) -> Path:
    name = item.nodeid.partition("::")[2].replace("::", ".")
    plain = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[:80]
    return _records_of(item.path) / (name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}")
