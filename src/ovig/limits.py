"""Limits on sizes. Past one, ovig refuses before it allocates, and says what to do instead."""

MAX_LINE_BYTES = 64 * 2**20
"""The size of one row of a text file, with its quoted line breaks."""

MAX_DENSE_COLUMNS = 100_000
"""The number of columns in a file that has a cell for each, such as CSV."""

MAX_COLUMNS = 2**25
"""The number of columns in any table. Only sparse input gets near it."""

MAX_CLASSES = 10_000
"""The number of classes. With more, the target is nearly always an identifier or a measurement."""

LARGEST_VALUE = 1e100
WEIGHT_RANGE = (1e-50, 1e50)
"""The largest number, and the least and greatest row weights. Within these, no weighted sum of
squares can overflow."""

MAX_MODEL_BYTES = 4 * 2**30
"""The memory of one model's statistics."""

MAX_FILE_BYTES = 2 * MAX_MODEL_BYTES
"""The size of an unpacked model file: the statistics, and a predictor no larger than they are."""

MAX_SOURCES = 10_000
"""The number of files and queries in a model's ledger. Past this the oldest lose their names."""

MAX_LISTED_ROWS = 1_500_000
"""How many distinct rows `lossless` and `boosted` list by their keys. Past it they sample."""
