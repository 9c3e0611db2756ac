"""One file to share: a page that opens offline, Markdown for a bug report, or the record itself as JSON."""
