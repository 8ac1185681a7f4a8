"""The classifiers of the paper."""
