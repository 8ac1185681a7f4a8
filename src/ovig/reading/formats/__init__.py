"""One module for each file format. Each splits a file into blocks of raw cells."""
