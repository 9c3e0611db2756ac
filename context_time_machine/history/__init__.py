"""The one model of a conversation, which analyses and forks share. It loads inside the agent."""
