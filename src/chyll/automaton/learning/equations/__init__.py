"""Fit the parameters of equations, and find equations for an automaton that was learned."""
