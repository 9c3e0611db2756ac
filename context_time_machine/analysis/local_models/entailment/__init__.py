"""Whether one text follows from another, as a small model on this machine judges it."""
