"""All that a model was given at a step, and what a limit would take from it."""
