"""One question, asked of many records: how long something stays in the context."""
