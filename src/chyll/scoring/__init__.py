"""Error measures and the simple rivals. No JAX."""
