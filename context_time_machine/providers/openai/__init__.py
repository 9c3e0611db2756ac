"""What Chat Completions and Responses share. It is not a family."""
