"""Child processes during a rerun or a fork."""
