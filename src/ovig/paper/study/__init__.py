"""Comparing models on many files, and the paper's study as one such comparison."""
