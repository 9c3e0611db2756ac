"""When a fact was in the context, and why it left."""
