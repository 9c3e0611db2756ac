"""Stop the effects of Python code, through Python's audit events."""
