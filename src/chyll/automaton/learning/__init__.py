"""Learn an automaton. `steps` holds the order of the work, and each other module one step."""
