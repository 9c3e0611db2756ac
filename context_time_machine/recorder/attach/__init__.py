"""Start and stop recording a process that is already running."""
