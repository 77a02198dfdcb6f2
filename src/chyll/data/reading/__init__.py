"""Reading runs from files."""
