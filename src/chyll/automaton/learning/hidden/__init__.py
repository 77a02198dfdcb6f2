"""Hidden states, and the switches that depend on them, fitted on the free run."""
