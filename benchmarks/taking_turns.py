"""Run several contenders at once, each in its own process and with its own server, a step each in turn.

A shared machine's speed drifts by more than the cost being measured. This way it drifts for all alike.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from contenders import CONTENDERS, REQUIREMENTS
from standard_workload import instant_server

Answer = dict[str, float]

_ENVIRONMENT = Path(__file__).parents[1] / ".venv-peers"
# What an unrecorded step runs on, which must be the same for the peers as for us.
_SDK_PACKAGES = ("openai", "pydantic", "jiter", "httpx", "httpx2", "httpcore", "httpcore2", "h11")


@cache
def _peers_python() -> Path:
    """Installs the peers into an environment of their own, unless they are there already."""
    sdk = {f"{each.name}=={each.version}" for each in distributions() if each.name in _SDK_PACKAGES}
    wanted = [*sorted(sdk), *REQUIREMENTS]
    python, installed = _ENVIRONMENT / "bin" / "python", _ENVIRONMENT / "installed.txt"
    description = "\n".join([sys.version, *wanted])
    if not installed.exists() or installed.read_text() != description:
        print(f"Installing the peers into {_ENVIRONMENT}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", _ENVIRONMENT], check=True)
        pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *wanted], check=True, stdout=sys.stderr)
        installed.write_text(description)
    return python


class Entrant:
    """Our end of a `contender_process`."""

    def __init__(self, name: str, process: "subprocess.Popen[str]") -> None:
        self._name = name
        self._process = process

    def tell(self, order: str, *arguments: str) -> None:
        print(json.dumps([order, *arguments]), file=self._process.stdin, flush=True)

    def answer(self) -> Answer:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"the process of {self._name} exited with {self._process.wait()}")
        answer: Answer = json.loads(line)
        return answer

    def ask(self, order: str) -> Answer:
        self.tell(order)
        return self.answer()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Heat:
    def __init__(self, entrants: dict[str, Entrant]) -> None:
        self.entrants = entrants
        self._shuffler = random.Random(0)

    def in_turn(self, order: str) -> dict[str, Answer]:
        """In a new order each time, since whoever follows a heavy contender finds colder caches."""
        names = self._shuffler.sample(list(self.entrants), len(self.entrants))
        return {name: self.entrants[name].ask(order) for name in names}

    def read_back(self, root: Path) -> dict[str, Answer]:
        """What each contender finds in the folder under `root` that has its name."""
        for name, entrant in self.entrants.items():
            entrant.tell("read_back", str(root / name))
        return {name: entrant.answer() for name, entrant in self.entrants.items()}


@contextmanager
def heat(folders: Mapping[str, Path], path: str = "", seed: int = 0) -> Iterator[Heat]:
    """`folders` names the contenders, and where each keeps its data. `path` follows the server's URL."""
    script = Path(__file__).with_name("contender_process.py")
    with ExitStack() as running:
        # Nothing of the user's: no proxy, key or exporter's address, and a home that is thrown away.
        home = running.enter_context(tempfile.TemporaryDirectory())
        environment = {"HOME": home, "TMPDIR": home, "PATH": os.defpath, "PYTHONHASHSEED": str(seed)}
        # A folder of its own, since no snapshots are taken of a home folder.
        (project := Path(home, "project")).mkdir()
        entrants = {}
        for name, folder in folders.items():
            folder.mkdir(parents=True, exist_ok=True)
            python = _peers_python() if CONTENDERS[name].is_peer else sys.executable
            url = running.enter_context(instant_server()) + path
            process = subprocess.Popen(
                [python, script, name, url, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=project,
                env=environment,
            )
            entrants[name] = Entrant(name, running.enter_context(process))
            running.callback(entrants[name].kill)
        for entrant in entrants.values():
            entrant.answer()
        yield Heat(entrants)
