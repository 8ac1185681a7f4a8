"""The compiled loops of the paper's models and baselines."""
