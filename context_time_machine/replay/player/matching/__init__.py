"""Find the recorded call that the agent asks for, or say how it differs."""
