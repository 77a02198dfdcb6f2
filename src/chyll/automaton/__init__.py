"""The hybrid automaton itself: modes with their flows, and edges with their guards and resets."""
