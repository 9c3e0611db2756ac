"""Read other programs' logs as runs, and keep them as records. `reading` is the way in."""
