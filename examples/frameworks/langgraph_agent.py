"""A LangGraph graph of a model and a `ToolNode`.

    timemachine record -- python examples/frameworks/langgraph_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import os
from typing import Any

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shelves import INSTRUCTIONS, TASK, count

model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini")).bind_tools([count])


def think(state: MessagesState) -> dict[str, Any]:
    return {"messages": [model.invoke([("system", INSTRUCTIONS), *state["messages"]])]}


graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([count]))
graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
print(graph.compile(name="counter").invoke({"messages": [("user", TASK)]})["messages"][-1].text)
