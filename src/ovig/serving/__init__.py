"""`ovig stream`: rows that are answered as they come, by a model that survives its process."""
