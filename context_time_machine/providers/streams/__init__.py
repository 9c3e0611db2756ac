"""Streamed replies: assembled into a whole reply, and masked on their way to the disk."""
