"""Travel through a session: the cursor, the views that the CLI and the shell share, and the shell."""
