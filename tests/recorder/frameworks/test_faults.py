"""A fault in a framework's hooks does not reach the agent."""

import asyncio

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain_core.tools import tool

from context_time_machine.recorder.frameworks import openai_agents
from context_time_machine.recorder.tools import Printed
from tests.support import injection, sdks
from tests.support.agents import TASK, CountingModel
from tests.support.frameworks import counter
from tests.support.players import forget_earlier_players


def with_the_agents_sdk(count):
    model = agents.OpenAIResponsesModel("gpt-4o", openai.AsyncOpenAI())
    agent = agents.Agent(name="counter", model=model, tools=[agents.function_tool(count)])
    return asyncio.run(agents.Runner.run(agent, TASK, session=agents.SQLiteSession("one"))).final_output


def with_pydantic_ai(count):
    return asyncio.run(pydantic_ai.Agent("openai-chat:gpt-4o", tools=[count]).run(TASK)).output


def with_langchain(count):
    return tool(count).invoke({"shelf": 1})


def with_anthropics_runner(count):
    asked = sdks.arguments("anthropic", TASK, tools=[anthropic.beta_tool(count)])
    return anthropic.Anthropic().beta.messages.tool_runner(**asked).until_done().content[0].text


@pytest.mark.parametrize(
    "ask", [with_the_agents_sdk, with_pydantic_ai, with_langchain, with_anthropics_runner]
)
def test_no_single_fault_reaches_the_agent(provider, ask):
    def agent():
        runs = []
        return ask(counter(runs)), runs

    forget_earlier_players()
    # More of our code runs once any rerun in the process has rebuilt a result.
    openai_agents._restored(Printed(object(), "an object"))
    provider.model = CountingModel(2)
    program = injection.recording_of(agent)
    assert program()[1][1] == [1]
    places = [each for each in injection.places_run_by(program) if "frameworks" in each[0].co_filename]
    assert len(places) > 5
    assert not (harms := injection.harms_of_single_faults(program, places)), harms
