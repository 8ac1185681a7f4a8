"""The model for streams that drift, and its experts."""
