"""The learned model: its parts, its rollouts and its file."""
