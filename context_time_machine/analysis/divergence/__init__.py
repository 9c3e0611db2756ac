"""Where two runs parted, and why."""
