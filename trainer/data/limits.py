"""What is refused as too large. docs/data.md states each figure."""

MAX_COLUMNS = 20_000
MAX_CLASSES = 10_000
MAX_CELL_BYTES = 1 << 20
MAX_ROW_BYTES = 16 << 20
MAX_VECTOR = 1 << 20
MAX_VOCABULARY = 100_000  # a column with more distinct values is hashed, unless it is declared categorical
MAX_DECLARED_VOCABULARY = 5_000_000
