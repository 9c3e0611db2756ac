"""The agent's subprocesses and HTTP requests. One hook for each library lists, records and serves them."""
