"""What a rerun or a fork brings into the agent's own process, and what it passes back."""

import json
import subprocess
import sys

from context_time_machine.common.errors import BadInput
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.refusals import Refusals

LOAD_ALL = """
import importlib, json, pkgutil, sys
before = set(sys.modules)
for name in sys.argv[1:]:
    module = importlib.import_module(f"context_time_machine.{name}")
    for inner in pkgutil.walk_packages(getattr(module, "__path__", ()), f"{module.__name__}."):
        importlib.import_module(inner.name)
print(json.dumps(sorted(sys.modules.keys() - before)))
"""


def loaded_by(*names):
    return json.loads(subprocess.check_output([sys.executable, "-c", LOAD_ALL, *names]))


def libraries(modules):
    packages = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    return {name for name in packages if not name.startswith("_")}


def test_the_players_load_only_wrapt_and_orjson():
    parts = ["player", "live", "metering", "containment", "launch.process", "launch.children"]
    modules = loaded_by("history", *(f"replay.{part}" for part in parts))
    assert "context_time_machine.replay.player.secrets.search" in modules
    assert libraries(modules) == {"context_time_machine", "orjson", "wrapt"}


def test_history_loads_no_analysis():
    assert "context_time_machine.analysis" not in loaded_by("history")


def test_a_refusal_keeps_its_hint_from_one_process_to_another():
    parent = Findings()
    refuse = Refusals(Findings(lambda message: parent.receive(json.loads(json.dumps(message)))))
    refuse.of_error(BadInput("`agent --fast` has changed", hint="record again; or pass --direct"))
    refuse.of_error(BadInput("it was run; with --fast"))

    hinted, plain = (parent.as_error(mismatch, " (so far)") for mismatch in parent.mismatches)
    assert hinted.worded("flag") == "`agent --fast` has changed (so far); record again; or pass --direct"
    assert str(hinted) == "`agent --fast` has changed (so far); record again; or pass direct=True"
    assert str(plain) == "it was run; with --fast (so far)"
