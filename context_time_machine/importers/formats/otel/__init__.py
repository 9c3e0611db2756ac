"""OpenTelemetry spans and log records."""
