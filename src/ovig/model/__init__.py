"""A learner together with its labels and columns, and the file that stores it."""
