"""Sums over rows: they add, subtract and scale, and hold no row."""
