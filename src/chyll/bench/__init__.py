"""Benchmark tables."""
