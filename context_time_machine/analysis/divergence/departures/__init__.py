"""Where a run's actions depart from those of runs that passed."""
