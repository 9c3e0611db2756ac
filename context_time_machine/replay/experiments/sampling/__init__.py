"""Send a step many times within a budget, and judge the replies."""
