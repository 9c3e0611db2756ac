"""Where the secrets in a text are. `redaction` turns them into masks."""
