"""The model `adaptive`, for streams that drift, and the experts that it blends."""
