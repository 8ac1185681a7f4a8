"""One file a model. Learners see tables and class numbers, never files or labels."""
