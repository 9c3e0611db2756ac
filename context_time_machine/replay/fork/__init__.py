"""Prepare a fork, run it, and say what came of it."""
