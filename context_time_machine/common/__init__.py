"""Small things that every layer uses, and that import nothing above them."""
