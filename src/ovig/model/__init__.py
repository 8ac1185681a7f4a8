"""`Model`, the only thing that changes as rows come, and the file that stores it."""
