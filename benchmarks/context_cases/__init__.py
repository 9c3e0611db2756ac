"""Runs with a fault planted in what the model was given, and their harmless twins."""
