"""Files and frames to one clean table."""

from credibly.tables.cells import SPELLINGS
from credibly.tables.columns import Column, get_column
from credibly.tables.frames import as_table
from credibly.tables.labels import number_label
from credibly.tables.reader import read_table

__all__ = ["SPELLINGS", "Column", "as_table", "get_column", "number_label", "read_table"]
