"""Steps that a job may retry: learning files, merging and erasing, with their safeguards."""
