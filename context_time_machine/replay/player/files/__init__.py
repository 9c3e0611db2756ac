"""Serve the file changes of recorded calls."""
