"""The REST API, and the built viewer in `static`."""
