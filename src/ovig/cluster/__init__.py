"""Learning on many processes or machines."""
