"""How the commands write their results: as text, CSV, Parquet or a model file."""
