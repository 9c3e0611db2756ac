import os
import subprocess
import sys

import pytest

from tests.recorder.attach.puppets import ON_STANDBY, PUPPET, Puppet
from tests.support.records import write_script


@pytest.fixture
def python_314():
    return os.environ.get("TIMEMACHINE_TEST_PYTHON_314") or pytest.skip(
        "needs Python 3.14 with the SDKs: set TIMEMACHINE_TEST_PYTHON_314 (see docs/development.md)"
    )


@pytest.fixture
def spawn():
    """Starts a process with pipes, and ends it with the test."""
    started = []

    def start(*command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(list(map(str, command)), text=True, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def puppet(spawn, tmp_path, provider):
    """Starts a puppet with the given command, which ends in a Python, once it is ready."""
    script = write_script(tmp_path / "puppet.py", PUPPET)

    def start(*command, **options):
        started = Puppet(spawn(*command, script, **options))
        started.do("pass")
        return started

    return start


@pytest.fixture
def waiting(puppet):
    """A puppet that has called `tm.standby()`."""
    started = puppet(sys.executable)
    started.do("import context_time_machine as tm; tm.standby()")
    return started


@pytest.fixture(params=["standby", "remote_exec"])
def python(request):
    """The start of a command that can be attached, by each route."""
    if request.param == "standby":
        return [*ON_STANDBY, "--", sys.executable]
    return [request.getfixturevalue("python_314")]
