"""What each step changed in the workspace."""
