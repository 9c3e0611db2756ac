"""The command line and the REST API, in this process, so that thousands of uses stay cheap."""

import json
from pathlib import Path
from typing import Any

from click.testing import CliRunner
from fastapi.testclient import TestClient

from context_time_machine.cli import timemachine
from context_time_machine.common.errors import TOO_DEEP, TimeMachineError
from context_time_machine.web.app import create_app
from context_time_machine.web.guard import Access
from fault_cases.bench import require

_ACCESS = Access(token="benchmark", is_loopback=True, names=frozenset({"localhost"}), max_upload_mb=1)


def command(store: Path, *arguments: object, typed: str = "") -> str:
    """What it prints. Its refusal is raised."""
    words = [*map(str, arguments), "--dir", str(store)]
    try:
        return CliRunner().invoke(timemachine, words, typed, catch_exceptions=False).stdout
    except RecursionError:
        raise TimeMachineError(TOO_DEEP) from None


def command_json(store: Path, *arguments: object) -> Any:
    return json.loads(command(store, *arguments, "--json"))


class Api:
    def __init__(self, store: Path) -> None:
        headers = {"authorization": f"Bearer {_ACCESS.token}"}
        self._client = TestClient(create_app(store, _ACCESS), base_url="http://localhost", headers=headers)

    def ask(self, path: str, body: object = None) -> str:
        """A GET, or with a body a POST. Its refusal is raised."""
        response = self._client.request("GET" if body is None else "POST", f"/api/{path}", json=body)
        require(response.status_code < 500, f"{path} gave {response.status_code}: {response.text}")
        if response.status_code >= 400:
            raise TimeMachineError(response.json()["error"])
        return str(response.text)
