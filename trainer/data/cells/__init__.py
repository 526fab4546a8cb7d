"""What a column's cells mean as numbers, categories, times or lists, whichever format they came from."""

from trainer.data.cells.column import Cells

__all__ = ["Cells"]
