"""The commands of `timemachine`."""
