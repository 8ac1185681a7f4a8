"""What models keep of their rows: statistics that add, subtract and scale. One a file."""
