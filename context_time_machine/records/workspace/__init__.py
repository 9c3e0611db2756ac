"""The files of a run's working folder, as they were at each moment, in git's object format."""
