"""Find the real values behind a record's masks."""
