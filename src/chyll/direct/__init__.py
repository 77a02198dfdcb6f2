"""The fallback for motion that does not repeat: regress the expected path on the present."""
