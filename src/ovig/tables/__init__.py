"""Rows in memory, and how arrays and data frames become them."""
