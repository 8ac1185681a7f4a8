"""The sections and drawings of a study's HTML report."""
