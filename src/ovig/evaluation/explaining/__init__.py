"""Explaining a model's answers, and how much each column matters to them."""
