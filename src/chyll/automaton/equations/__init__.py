"""An automaton as equations, in the user's names and units."""
