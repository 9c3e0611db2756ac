import gc
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings

from tests.support import sdks
from tests.support.provider import Provider
from tests.support.records import timemachine
from tests.support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests start thousands of processes, and each would otherwise compile what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

_SKIPS_FAIL = bool(os.environ.get("TIMEMACHINE_TEST_NO_SKIPS"))
_DATA = os.environ.get("TIMEMACHINE_TEST_DATA") and Path(os.environ["TIMEMACHINE_TEST_DATA"]).resolve()
_HUB = os.environ.get("TIMEMACHINE_TEST_HUB") and Path(os.environ["TIMEMACHINE_TEST_HUB"]).resolve()


def pytest_collection_finish():
    # Otherwise every full collection walks all that the frameworks' imports made.
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and _SKIPS_FAIL:
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Each new client reads every trusted certificate, which takes longer than most tests."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    path = tmp_path_factory.mktemp("certificates") / "one.pem"
    path.write_text(f"{first}{end}\n")
    return path


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, one_certificate):
    """Its own folder, no real key, no proxy and no download, for every test and its subprocesses."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_", "HF_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)
    for name in ("TIMEMACHINE_DIR", "TIMEMACHINE_TOKEN", "TIMEMACHINE_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TIMEMACHINE_OFFLINE", "1")
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # The Agents SDK reads this once, in whichever test uses it first, and would then upload every trace.
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    # The other cores run other tests, and an embedding model's idle threads would spin on them.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "TIKTOKEN_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home" / name.lower()))


@pytest.fixture
def outside(monkeypatch):
    """A folder that the test shares with its reruns and forks, which find it in $OUTSIDE."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("OUTSIDE", folder)
        yield Path(folder)


@pytest.fixture
def provider(monkeypatch):
    server = Provider()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", sdks.KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", sdks.KEY)
    yield server
    server.stop()


@pytest.fixture
def serve():
    """Starts `timemachine serve` with some flags. No server may have met an error that it did not expect."""
    servers = []

    def start(*flags):
        servers.append(Server(*flags))
        return servers[-1]

    yield start
    assert [each.stop() for each in servers] == [""] * len(servers)


@pytest.fixture
def demo():
    """The demo's two records, `demo-good` and `demo-bad`."""
    assert timemachine("demo").returncode == 0


@pytest.fixture(params=sdks.APIS)
def api(request):
    return request.param


@pytest.fixture
def client(api, provider):
    with sdks.client(api, provider) as opened:
        yield opened


@pytest.fixture
def chat(provider):
    with sdks.client("chat", provider) as opened:
        yield lambda messages="Hi", **more: sdks.ask("chat", opened, messages, **more)


@pytest.fixture
def public_data(monkeypatch):
    if not _DATA:
        pytest.skip("needs the public data: set TIMEMACHINE_TEST_DATA (see docs/development.md)")
    monkeypatch.setenv("TIMEMACHINE_TEST_DATA", str(_DATA))
    return _DATA


@pytest.fixture
def vocabulary(public_data):
    shutil.copytree(public_data / "tiktoken", os.environ["TIKTOKEN_CACHE_DIR"])


@pytest.fixture
def embeddings(monkeypatch):
    """The real embedding and entailment models. Without this fixture, matching goes by words alone."""
    if not _HUB:
        pytest.skip("needs the models: set TIMEMACHINE_TEST_HUB (see docs/development.md)")
    monkeypatch.setenv("HF_HUB_CACHE", str(_HUB))


@pytest.fixture
def model_url():
    return os.environ.get("TIMEMACHINE_TEST_MODEL_URL") or pytest.skip(
        "needs a model server: set TIMEMACHINE_TEST_MODEL_URL (see docs/development.md)"
    )
