"""Exports: a predictor without its sums, as a file of ovig's own or as an ONNX graph."""
