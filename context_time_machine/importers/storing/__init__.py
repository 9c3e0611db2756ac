"""Keep imported runs in a store, each of them once."""
