"""The agent of the record `format-1-own-classes`. Its tools' results name classes of this package."""

import asyncio

from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

import context_time_machine as tm


class Shelf:
    """Its `str()` has its address, so the record keeps that text in a `Printed`."""

    def __init__(self, items):
        self.items = items


def run(ran):
    @function_tool
    def look() -> object:
        ran.append("look")
        return Shelf(11)

    @tm.tool
    def load(name):
        ran.append("load")
        return tm.load(name, dir="nowhere")

    agent = Agent(name="clerk", model=OpenAIResponsesModel("gpt-4o", AsyncOpenAI()), tools=[look])
    answer = asyncio.run(
        Runner.run(agent, "Count.", run_config=RunConfig(tracing_disabled=True))
    ).final_output
    try:
        load("missing")
    except tm.TimeMachineError as error:
        return answer, type(error).__name__
