"""Where a run's tokens and money went, and what looks wrong in it."""
