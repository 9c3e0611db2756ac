"""A pydantic-ai agent, which is named after its variable.

    timemachine record -- python examples/frameworks/pydantic_ai_agent.py

Set ANTHROPIC_API_KEY. For a compatible server, set ANTHROPIC_BASE_URL and MODEL too.
"""

import os

from pydantic_ai import Agent
from shelves import INSTRUCTIONS, TASK, count

model = f"anthropic:{os.environ.get('MODEL', 'claude-haiku-5-5')}"
counter = Agent(model, instructions=INSTRUCTIONS, tools=[count])
print(counter.run_sync(TASK).output)
