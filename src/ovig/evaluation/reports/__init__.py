"""HTML reports and plots. They need the `plot` extra."""
