"""`timemachine demo`: an example agent, and the story of its two runs."""
