"""The files of one record, and their writer and reader: see docs/reference/record-format.md."""
