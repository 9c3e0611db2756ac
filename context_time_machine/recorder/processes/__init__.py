"""Carry a recording, a rerun or a fork into other processes."""
