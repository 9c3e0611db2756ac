"""What the formats share to rebuild each step's context from a log that only lists messages."""
