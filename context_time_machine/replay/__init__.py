"""Run an agent's code or its steps again: reruns, forks and experiments."""
