"""What the viewer and exported reports show, as typed data that is cut into pages."""
