"""An agent from LangChain's `create_agent`.

    timemachine record -- python examples/frameworks/langchain_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import os

from langchain.agents import create_agent
from shelves import INSTRUCTIONS, TASK, count

model = f"openai:{os.environ.get('MODEL', 'gpt-4o-mini')}"
agent = create_agent(model, [count], system_prompt=INSTRUCTIONS, name="counter")
print(agent.invoke({"messages": [("user", TASK)]})["messages"][-1].text)
