"""For few labels: which rows to label next, and guesses for the rows that have none."""
