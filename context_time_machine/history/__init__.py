"""The one model of a conversation, which analysis and forks share. It loads inside the agent."""
