"""The cell head: class counts in the cells of random grids, for what is too local for waves."""
