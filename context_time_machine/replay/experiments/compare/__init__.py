"""Fork in several ways, and set the results side by side."""
