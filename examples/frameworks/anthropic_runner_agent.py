"""The anthropic package's tool runner.

    timemachine record -- python examples/frameworks/anthropic_runner_agent.py

Set ANTHROPIC_API_KEY. For a compatible server, set ANTHROPIC_BASE_URL and MODEL too.
"""

import os

from anthropic import Anthropic, beta_tool
from shelves import INSTRUCTIONS, TASK, count

runner = Anthropic().beta.messages.tool_runner(
    model=os.environ.get("MODEL", "claude-haiku-5-5"),
    system=INSTRUCTIONS,
    messages=[{"role": "user", "content": TASK}],
    tools=[beta_tool(count)],
    max_tokens=200,
)
print(*(block.text for block in runner.until_done().content if block.type == "text"))
