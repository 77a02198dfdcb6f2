"""Gradient descent on networks: batches, the loop, its optimisers, and what watches over it."""
