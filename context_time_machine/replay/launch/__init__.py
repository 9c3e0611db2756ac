"""Start a recorded program again, in a private copy of its workspace."""
