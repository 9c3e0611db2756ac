"""Sentence embeddings, computed on this machine and kept on its disk."""
