"""The player of a fork. It runs in the agent's process."""
