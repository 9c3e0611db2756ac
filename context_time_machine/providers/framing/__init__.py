"""How a stream is cut into events on the wire. A record holds every stream as server-sent events."""
