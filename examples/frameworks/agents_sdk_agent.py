"""An agent of the OpenAI Agents SDK.

    timemachine record -- python examples/frameworks/agents_sdk_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import os

from agents import Agent, Runner, function_tool
from shelves import INSTRUCTIONS, TASK, count

model = os.environ.get("MODEL", "gpt-4o-mini")
agent = Agent(name="counter", instructions=INSTRUCTIONS, model=model, tools=[function_tool(count)])
print(Runner.run_sync(agent, TASK).final_output)
