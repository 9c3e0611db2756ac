"""Make each of our functions fail in turn while an agent is recorded."""

import gc
import sys
import tempfile
import threading
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from types import FunctionType

import context_time_machine as tm
from context_time_machine.recorder.core.active import active, playback_scope
from context_time_machine.recorder.core.scope import _tied
from context_time_machine.records.format.reader import current_metadata

_PACKAGE = f"{Path(tm.__file__).parent}/"

# The guard itself, and what only carries the agent's call through it. Nothing stands outside these to catch
# a fault, so they must do no work of their own. Each is the start of `file:qualified name`.
CARRIERS = (
    "recorder/core/faults.py",
    *(f"recorder/core/guarded_writer.py:{name}" for name in ("_Guard.", "GuardedWriter.mark_gap")),
    *(f"recorder/core/spans.py:{name}" for name in ("GuardedSpan.", "Unwatched.", "guarded_span")),
    "recorder/core/scope.py:Span.body",
    *(
        f"recorder/core/spans.py:{name}"
        for name in ("_wrap_", "_await", "_iterate", "_first_step", "_has_started")
    ),
    *(f"recorder/blocks.py:{name}" for name in ("Block.", "record", "agent")),
    *(f"recorder/blocks.py:{name}" for name in ("RecordBlock.__init__", "AgentBlock.__init__")),
    "records/masking/redaction.py:compile_patterns",
    *(
        f"recorder/transports/httpx_adapter.py:{name}"
        for name in (
            "_client_hook",
            "_GuardedTransport.",
            "_NotifyingBody.__iter__",
            "_NotifyingBody.__aiter__",
        )
    ),
    *(
        f"recorder/transports/httpx_adapter.py:_Stream.{name}"
        for name in ("__iter__", "__aiter__", "close", "aclose")
    ),
    *(f"recorder/http/handlers.py:{name}" for name in ("_tell", "_RecordedStream.", "_RecordedChunks.")),
    *(f"recorder/core/threads.py:{name}" for name in ("_start_hook.<locals>", "_call_in")),
    *(f"recorder/core/threads.py:{name}" for name in ("_on_spawn", "_Tracer.__call__")),
    *(f"recorder/processes/pools.py:{name}" for name in ("_Job.", "_as_jobs", "_chunk_job")),
    *(f"recorder/effects/with_httpx.py:{name}" for name in ("_SyncTee.", "_AsyncTee.")),
    *(f"recorder/effects/{name}" for name in ("pipes.py", "with_urllib.py:_teed")),
    "recorder/effects/async_processes.py:_Watch.listen.<locals>",
    "recorder/effects/async_processes.py:_hook.<locals>",
    "recorder/tools/plain/trampolines.py:_tidy",
    "recorder/system_calls/audit.py:_add_hook.<locals>",
    "recorder/hooks.py:_on_import",
    "recorder/processes/children.py:InheritedByPopen.get",
    *(
        f"recorder/frameworks/{name}"
        for name in (
            "rewiring.py:rewired.<locals>.make_hook.<locals>",
            "rewiring.py:Overlaid.__getattribute__",
            "openai_agents.py:_final_output.<locals>",
            "pydantic_ai.py:_Rerouted.",
            "pydantic_ai.py:_giving.<locals>",
            "pydantic_ai.py:_watched.<locals>.run",
            "pydantic_ai.py:_named",
        )
    ),
)


class Injected(Exception):
    pass


def name_of(code):
    return f"{code.co_filename.removeprefix(_PACKAGE)}:{code.co_qualname}"


def _is_choosing_a_guard(frame):
    """A carrier asks whether a player is in charge. If a fault there were hidden, a rerun might go live."""
    while frame is not None and frame.f_code is not playback_scope.__code__:
        frame = frame.f_back
    return frame is not None and name_of(frame.f_back.f_code).startswith(CARRIERS)


@contextmanager
def _on_each_call(act):
    """`act` is given the frame of each of our functions as it begins, until it raises."""
    is_over = False

    def profile(frame, event, argument):
        if is_over:
            # A thread that was started meanwhile lives on, and only it can remove its profile function.
            sys.setprofile(None)
        elif event == "call" and frame.f_code.co_filename.startswith(_PACKAGE):
            act(frame)

    threading.setprofile(profile)
    sys.setprofile(profile)
    try:
        yield
    finally:
        is_over = True
        sys.setprofile(None)
        threading.setprofile(None)


def _place(frame):
    """A function, and where it is called from. Inside a write, which has one guard, that does not count."""
    outer = frame.f_back
    while outer is not None and outer.f_code.co_qualname != "GuardedWriter.write":
        outer = outer.f_back
    return frame.f_code, None if outer or not frame.f_back else (frame.f_back.f_code, frame.f_back.f_lasti)


def places_run_by(program):
    """It runs twice first, so that nothing is counted that is done once and cached."""
    places = {}
    program(), program()
    with _on_each_call(lambda frame: _is_choosing_a_guard(frame) or places.setdefault(_place(frame))):
        program()
    # A comprehension or a lambda is a part of the function that holds it.
    return [
        place
        for place in places
        if not place[0].co_name.startswith("<") and not name_of(place[0]).startswith(CARRIERS)
    ]


@contextmanager
def failing_once(place):
    """Gives a list that is empty until the fault has happened."""
    faults = []
    if place[0] and place[0].co_name == "close":
        # Or an earlier run's abandoned stream could be closed in this one, and take the fault.
        gc.collect()

    def fail(frame):
        if (
            frame.f_code is place[0]
            and not faults
            and _place(frame) == place
            and not _is_choosing_a_guard(frame)
        ):
            faults.append(bool(active.recordings))
            raise Injected

    with _on_each_call(fail):
        yield faults


def functions_by_code():
    # What tests/conftest.py has frozen is not listed.
    gc.unfreeze()
    return {each.__code__: each for each in gc.get_objects() if type(each) is FunctionType}


@contextmanager
def failing_always(function):
    """Also in a process that is forked meanwhile."""
    faults, code = [], function.__code__
    cells = " = ".join([*code.co_freevars, "unused"])
    source = f"""
def outer():
    {cells} = None
    def broken(*args, **kwargs):
        {", ".join(code.co_freevars)}
        raise __import__("sys").modules[{__name__!r}].note_fault()
    return broken
"""
    exec(source, made := {})
    _fault_lists.append(faults)
    function.__code__ = made["outer"]().__code__
    try:
        yield faults
    finally:
        function.__code__ = code
        _fault_lists.pop()


_fault_lists = []


def note_fault():
    _fault_lists[-1].append(bool(active.recordings))
    return Injected()


def recording_of(agent):
    """A program that records the agent, in a store of its own, and gives the run and the result."""

    def program():
        # Inside the usual store, the others are no part of its workspace.
        Path(".timemachine").mkdir(exist_ok=True)
        with tm.record(dir=tempfile.mkdtemp(dir=".timemachine")) as run:
            return run, agent()

    # A fault in putting a context variable back must not outlast its run.
    return lambda: copy_context().run(program)


def harm_of(fault, program, expected):
    """What went wrong, if anything did."""
    tied_before = set(_tied)
    try:
        with fault as faults:
            run, result = program()
    except Exception as error:
        return f"the agent got {error!r}"
    finally:
        for left_open in active.recordings.copy():
            left_open.close(Injected())
        for left_tied in _tied.keys() - tied_before:
            del _tied[left_tied]
    if result != expected:
        return f"the agent's result was {result!r}"
    # Each fault says whether a record was still being written.
    return "the record claims to be whole" if any(faults) and _claims_to_be_whole(run.path) else None


def _claims_to_be_whole(folder):
    if not (folder / "metadata.json").exists():
        return False
    metadata = current_metadata(folder)
    # A value that could not be read, or a snapshot that could not be taken, is marked with the reason.
    is_marked = metadata.gaps or any(b"Injected" in path.read_bytes() for path in folder.glob("*.json*"))
    return metadata.status == "completed" and not is_marked


def harms_of_single_faults(program, places):
    expected = program()[1]
    harms = {place: harm_of(failing_once(place), program, expected) for place in places}
    return "\n".join(
        f"{name_of(code)} from {caller and name_of(caller[0])}: {harm}"
        for (code, caller), harm in harms.items()
        if harm
    )
