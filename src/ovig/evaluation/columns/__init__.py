"""What a model's sums say about each column, and whether new rows have drifted from it."""
