"""`timemachine serve` in a process of its own, and a client that holds its answers to its schema."""

import re
import signal
import subprocess
import tempfile
import time

import httpx
import jsonschema

from tests.support import warm_cli

PATIENCE = 60


class Server:
    def __init__(self, *flags):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [*warm_cli.command(), "serve", "--no-browser", "--port", "0", *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._errors, text=True)
        self.address = re.findall(r"http://\S+", self.process.stdout.readline())[0]
        self.url, _, self.token = self.address.partition("/?token=")
        self.port = int(self.url.rpartition(":")[2])
        self.stranger = httpx.Client(base_url=self.url, timeout=PATIENCE)
        self.owner = httpx.Client(
            base_url=self.url, timeout=PATIENCE, headers={"authorization": f"Bearer {self.token}"}
        )
        self._schema = self.owner.get("/openapi.json").json()

    def get(self, path, **params):
        return self._checked(self.owner.get(path, params=params))

    def post(self, path, json=None, **options):
        return self._checked(self.owner.post(path, json=json, **options))

    def until(self, path, is_ready):
        deadline = time.monotonic() + PATIENCE
        while not is_ready(answer := self.get(path)):
            assert time.monotonic() < deadline, answer
            time.sleep(0.05)
        return answer

    def stop(self, by=signal.SIGINT):
        """What it wrote to stderr."""
        self.stranger.close()
        self.owner.close()
        self.process.send_signal(by)
        self.process.communicate(timeout=PATIENCE) if self.process.returncode is None else None
        self._errors.seek(0)
        return self._errors.read()

    def _checked(self, response):
        assert response.is_success, response.text
        method, path = response.request.method.lower(), response.request.url.path
        (route,) = [
            routes[method]
            for pattern, routes in self._schema["paths"].items()
            if method in routes and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path)
        ]
        shape = route["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(shape | {"components": self._schema["components"]}).validate(
            response.json()
        )
        return response.json()


def refusal(response):
    return response.status_code, response.json()["error"]
