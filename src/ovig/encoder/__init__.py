"""Sentence encoders, which turn text columns into number columns."""
