"""The folder of records: find, list, share and remove them."""
