"""Records on the disk: their format, their store, their masks and their values."""
