import os

import pytest

from tests.support.agents import CountingModel

# litellm reads this as it is imported, which is before any fixture.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


@pytest.fixture(autouse=True)
def offline(isolated, monkeypatch):
    """No framework reports to its makers, or finds a real credential."""
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_", "GOOGLE_", "CLOUD_ML_")) or name == "MODEL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture
def counting(provider):
    """A provider whose model counts two shelves, and answers at step 3."""
    provider.model = CountingModel(3)
    return provider


@pytest.fixture
def runs():
    """For a test's tools to note that they really ran."""
    return []
