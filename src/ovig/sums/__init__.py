"""The statistics that a model keeps. Each is a sum over rows, so it can be added and subtracted.

`base.py` has the methods that they share, and says what each means. Equation numbers refer to the
paper (see docs/paper.md). A *gap* is a missing value.
"""
