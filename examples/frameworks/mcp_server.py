"""The MCP server that mcp_agent.py starts."""

from mcp.server import MCPServer
from shelves import count

server = MCPServer("shelves")
server.add_tool(count)
server.run()
