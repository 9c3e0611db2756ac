"""The live recording, and which recording, agent and tool the running code belongs to."""
