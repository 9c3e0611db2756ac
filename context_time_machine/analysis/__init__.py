"""Read sessions and compare their contexts. No terminal, and no model calls."""
