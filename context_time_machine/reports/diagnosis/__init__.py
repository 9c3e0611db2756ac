"""What `diagnose` found, in one run or in many."""
