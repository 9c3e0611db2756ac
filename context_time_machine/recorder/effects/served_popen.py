"""A `Popen` that starts nothing, and gives what the recorded process did."""

import io
import subprocess
import threading
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.players import Served
from context_time_machine.recorder.effects.effect import described_input
from context_time_machine.recorder.effects.pipes import WatchedPipe

# Above the largest process id of any system, so that a signal sent to it reaches nobody.
NO_PROCESS = 2**31 - 2
_MOST_IDLE_POLLS = 1000


class ServedProcess:
    def __init__(self, served: Served, process: Any, given: Json) -> None:
        self._served = served
        self._process = process
        self._result = result = served.result
        self._timeouts: int = result.get("timeouts", 0)
        self._reads = self._idle_polls = 0
        self._has_communicated = False
        is_text = any(given.get(name) for name in ("text", "universal_newlines", "encoding", "errors"))
        self._files: dict[str, Any] = {
            name: io.StringIO(result.get(name, ""), "\n") if is_text else io.BytesIO(result.get(name, b""))
            for name in ("stdin", "stdout", "stderr")
            if given.get(name) == subprocess.PIPE
        }
        vars(process).update(
            dict.fromkeys(("stdin", "stdout", "stderr", "returncode")),
            **{name: given.get(name) for name in ("args", "encoding", "errors")},
            pid=NO_PROCESS,
            text_mode=is_text,
            _waitpid_lock=threading.Lock(),
            _sigint_wait_secs=0,
            communicate=self._communicate,
            wait=self._wait,
            poll=self._poll,
            **dict.fromkeys(("send_signal", "terminate", "kill"), self._signal),
        )
        vars(process).update({name: WatchedPipe(file, name, self) for name, file in self._files.items()})
        if "failure" in result:
            served.wait()

    def read(self, name: str, data: Any, is_at_end: bool) -> None:
        self._reads, self._idle_polls = self._reads + bool(data), 0
        if is_at_end:
            if name in self._result.get("unread", ()):
                raise self._served.read_too_far()
            self._served.wait()

    def closed(self, name: str) -> None:
        pass

    def used_otherwise(self) -> None:
        raise self._served.read_too_far()

    def _communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        if not self._has_communicated:
            self._has_communicated = True
            self._served.check_input(described_input(input))
        self._wait(timeout)
        if self._result.get("unread"):
            raise self._served.read_too_far()
        stdout, stderr = (
            file.read() if (file := self._files.get(name)) else None for name in ("stdout", "stderr")
        )
        return stdout, stderr

    def _wait(self, timeout: float | None = None) -> int:
        if timeout is not None and self._timeouts:
            self._timeouts -= 1
            raise subprocess.TimeoutExpired(self._process.args, timeout, **self._result["so_far"])
        if self._result["exit_code"] is None:
            raise self._served.read_too_far()
        self._served.wait()
        self._process.returncode = exit_code = int(self._result["exit_code"])
        return exit_code

    def _poll(self) -> int | None:
        """An agent that reads only while the process runs must get to read as much."""
        self._idle_polls += 1
        is_running = self._timeouts or self._reads < self._result.get("reads_before_exit", 0)
        if self._process.returncode is None and is_running and self._idle_polls < _MOST_IDLE_POLLS:
            return None
        return self._wait()

    def _signal(self, number: int = 0) -> None:
        pass
