"""Tables of rows in memory, and the rules that turn raw cells into numbers and categories."""
