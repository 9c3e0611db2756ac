"""Take snapshots of the working folder while a run is recorded."""
