import pytest

from tests.support.agents import Agent, CountingModel
from tests.support.provider import Provider
from tests.support.records import recorded


@pytest.fixture
def counting(provider):
    """Records an agent that takes `steps` steps, and forgets the requests that this made."""

    def record(api, client, steps=6, **options):
        provider.model = CountingModel(steps)
        agent = Agent(api, client, **options)
        run, _ = recorded(agent)
        provider.requests.clear()
        return run, agent

    return record


@pytest.fixture
def other_server():
    server = Provider()
    yield server
    server.stop()
