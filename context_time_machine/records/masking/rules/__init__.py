"""The rules that find a secret in a text."""
