"""Judging a model: measuring its answers, explaining them, finding drift, and reporting."""
