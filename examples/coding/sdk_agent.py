"""The same coding agent in the OpenAI Agents SDK. README.md shows how to debug it."""

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from coding_tools import INSTRUCTIONS, MODEL, TASK, bash, write_file

# With these two it works with any compatible server.
set_default_openai_api("chat_completions")
set_tracing_disabled(True)

tools = [function_tool(bash), function_tool(write_file)]
agent = Agent(name="coder", instructions=INSTRUCTIONS, model=MODEL, tools=tools)
print(Runner.run_sync(agent, TASK, max_turns=20).final_output)
