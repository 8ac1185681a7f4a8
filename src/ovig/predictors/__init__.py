"""Predictors: what a recipe solves from its sums, and then asks about rows.

`predictor.py` has the base class, and `stored.py` says how a predictor is saved without its sums. A
*head* is one of several methods whose scores a predictor combines.
"""
