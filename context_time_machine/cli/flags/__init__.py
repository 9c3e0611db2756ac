"""Flags that a command and its counterpart in the shell share. What they run is imported on first use."""
