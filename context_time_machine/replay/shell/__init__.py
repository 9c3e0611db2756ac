"""The replay shell."""
