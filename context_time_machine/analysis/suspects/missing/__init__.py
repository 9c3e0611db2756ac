"""What a model had been told and no longer had, or was never given, and which actions needed it."""
