"""How large things may get. Past a limit, ovig refuses before it allocates and names a way out."""

MAX_LINE_BYTES = 64 * 2**20
"""One row of a text file, with its quoted line breaks."""

MAX_DENSE_COLUMNS = 100_000
"""Columns of a file that has a cell for each, such as CSV."""

MAX_COLUMNS = 2**25
"""Columns of any table. Only sparse input gets near it."""

MAX_CLASSES = 10_000
"""Distinct labels. More are nearly always an identifier or a measurement taken for the target."""

LARGEST_VALUE = 1e100
WEIGHT_RANGE = (1e-50, 1e50)
"""Within these, no weighted sum of squares can overflow."""

MAX_MODEL_BYTES = 4 * 2**30
"""The memory of one model's statistics."""

MAX_FILE_BYTES = 2 * MAX_MODEL_BYTES
"""A model file once unpacked: the statistics, and a solved predictor no larger than they are."""

MAX_SOURCES = 10_000
"""Files and queries in a model's ledger. Past this the oldest lose their names."""

MAX_LISTED_ROWS = 1_500_000
"""Distinct rows that `lossless` and `boosted` know by their keys. Past this they keep a sample."""
