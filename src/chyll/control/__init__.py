"""Planning with a learned model, and running it on a Gymnasium environment."""
