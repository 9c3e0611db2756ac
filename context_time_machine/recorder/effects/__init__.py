"""The results of the agent's subprocesses and HTTP requests, which a rerun serves and does not repeat."""
