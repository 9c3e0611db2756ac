"""Record a request to a provider, and its response."""
