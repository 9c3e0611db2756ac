"""An existing Dask cluster as workers."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from context_time_machine._version import __version__
from context_time_machine.analysis.fleet.workers import Workers
from context_time_machine.common.errors import BadInput

_CONNECT_SECONDS = 5
# Long enough for a worker that died to be restarted.
_WORKER_SECONDS = 20


class _Cluster(Workers):
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self.check()
        self._check_installed()
        self.count = sum(client.nthreads().values()) or 1
        # Not pure, since a record may have grown since the same job last ran.
        super().__init__(client.get_executor(pure=False))

    def check(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except Exception as error:
            if isinstance(error, TimeoutError) and self._client.status == "running":
                raise BadInput(f"the cluster at {self._address} has no workers; start some") from None
            raise BadInput(f"the scheduler at {self._address} stopped answering; start it again") from None

    def withdraw(self, futures: Iterable[Future[Any]]) -> None:
        """Closing the client does it, with no race against results that are on their way."""

    def _check_installed(self) -> None:
        # A local function travels as code, so it runs where this package is missing.
        def installed_version() -> str | None:
            from importlib import import_module

            try:
                return str(import_module("context_time_machine").__version__)
            except ImportError:
                return None

        try:
            versions = {
                f"the worker {name}": release for name, release in self._client.run(installed_version).items()
            }
            # It unpacks each job before passing it on.
            versions["the scheduler"] = self._client.run_on_scheduler(installed_version)
        except Exception as error:
            raise BadInput(
                f"the cluster at {self._address} cannot run our code ({error!r}); "
                "it needs the same Python and Dask as here"
            ) from None
        for who, version in versions.items():
            if version != __version__:
                has = f"has version {version} of" if version else "lacks"
                raise BadInput(f"{who} {has} context-time-machine; install version {__version__} there")


@contextmanager
def dask_cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise BadInput(
            "--cluster needs the dask extra; run `pip install 'context-time-machine[dask]'`"
        ) from None
    # With no address, Dask would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise BadInput(
            f"--cluster takes a scheduler's address, such as tcp://127.0.0.1:8786, not {address!r}"
        )
    with _without_logs():
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError:
            raise BadInput(f"no Dask scheduler answers at {address}; check the address") from None
        except Exception as error:
            raise BadInput(f"cannot connect to {address}: {error}; give tcp://HOST:PORT") from None
        try:
            yield _Cluster(client, address)
        finally:
            client.close()


@contextmanager
def _without_logs() -> Iterator[None]:
    """Dask logs a traceback for each failure that is then reported in a line."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
