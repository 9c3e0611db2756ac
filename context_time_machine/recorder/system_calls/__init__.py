"""What the agent and its tools do to the world: files, subprocesses and the network."""
