"""Serve the agent's tools from the record."""
