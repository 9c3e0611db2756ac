"""The small models that run on this machine, and their download."""
