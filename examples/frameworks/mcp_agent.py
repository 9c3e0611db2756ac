"""A tool loop whose tools are an MCP server's.

    timemachine record -- python examples/frameworks/mcp_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client
from openai import AsyncOpenAI
from shelves import INSTRUCTIONS, TASK

SERVER = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("mcp_server.py"))])
MODEL = os.environ.get("MODEL", "gpt-4o-mini")


async def main() -> None:
    async with Client(stdio_client(SERVER)) as server, AsyncOpenAI() as client:
        tools: Any = [
            {"type": "function", "function": {"name": tool.name, "parameters": tool.input_schema}}
            for tool in (await server.list_tools()).tools
        ]
        messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": TASK}]
        while True:
            reply = await client.chat.completions.create(model=MODEL, messages=messages, tools=tools)
            messages.append(reply.choices[0].message)
            if not messages[-1].tool_calls:
                break
            for call in messages[-1].tool_calls:
                result = await server.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})
    print(messages[-1].content)


asyncio.run(main())
