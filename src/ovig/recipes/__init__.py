"""One model a file: which sums it keeps, and how a predictor is solved from them."""
