"""Plain tools: the agent's own functions that answer a model's tool calls, with no decorator."""
