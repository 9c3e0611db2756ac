"""Count tokens, and price them."""
