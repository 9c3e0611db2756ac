"""`timemachine demo`: an example agent, a scripted stand-in for its model, and their story."""
