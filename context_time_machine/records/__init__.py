"""The record format: see docs/record-format.md."""
