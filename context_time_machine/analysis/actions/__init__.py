"""What a run did: its tool calls, their results and effects, and where their values came from."""
