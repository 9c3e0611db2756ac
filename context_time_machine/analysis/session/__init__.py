"""A record, loaded as steps that can be read."""
