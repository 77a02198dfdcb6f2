"""A model as an FMI 2.0 unit for co-simulation, built from its C file."""
