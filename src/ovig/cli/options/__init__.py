"""Groups of options that several commands share, and the code that interprets them."""
