"""Serve a record to the agent's own code. It runs in the agent's process, so it loads no more libraries."""
