"""One module for each subcommand. Each has `configure`, for its options, and `run`."""
