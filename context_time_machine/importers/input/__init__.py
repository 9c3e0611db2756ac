"""Read a file: its compression, its JSON values and its times."""
