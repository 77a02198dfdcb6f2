"""Find several modes in runs without labels. All of it is NumPy in float64, so nothing compiles."""
