"""What a text says, as far as its words show: terms, values, and how two statements conflict."""
