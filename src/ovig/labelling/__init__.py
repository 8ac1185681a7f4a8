"""Learning from few labels: which rows to label next, and guesses for rows that have no label."""
