"""Plots of what a model learned."""
