"""Turn a log's messages, calls and counts into those of an API family."""
