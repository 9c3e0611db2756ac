"""Test whether a fact is why a step went wrong."""
