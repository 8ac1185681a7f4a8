"""Model files: their format, their migration, and replacing them safely."""
