"""What every live call of a fork or an experiment passes: the caps, and the count of what was spent."""
