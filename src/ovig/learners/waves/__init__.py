"""The wave head: a feature map fixed before any row is seen, its sums, and a ridge on them."""
