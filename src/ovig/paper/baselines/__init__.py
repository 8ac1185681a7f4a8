"""The classifiers that the paper compares its own with."""
