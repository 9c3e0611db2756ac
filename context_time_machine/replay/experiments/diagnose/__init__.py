"""Prove by experiment which step decided a failed run, and what would have fixed it."""
