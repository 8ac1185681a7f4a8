"""Everything that is particular to the paper: its models, its baselines and its study."""
