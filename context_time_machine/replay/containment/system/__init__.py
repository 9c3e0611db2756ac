"""The operating system's sandbox around a restarted program."""
