"""What is said about forks and experiments: before they run, and after."""
