"""Forks: plan the edits, serve the steps before the fork point, and go live from it."""
