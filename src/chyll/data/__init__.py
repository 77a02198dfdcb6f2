"""Trajectories, readers, scaling and jump detection. No JAX."""
