"""What changed in a context from step to step."""
