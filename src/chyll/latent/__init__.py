"""The paper's method: glue the states along the jumps, and follow one smooth latent flow."""
