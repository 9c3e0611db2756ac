"""Search for the smallest change to a step's context that fixes its reply."""
