"""Functions of sums. A predictor is solved once and never changes, so threads can share it."""
