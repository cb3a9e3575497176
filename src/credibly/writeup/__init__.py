"""Tables, sentences and paragraphs that say what a model found."""

from credibly.writeup.description import Description, describe
from credibly.writeup.model_table import ModelTable, table

__all__ = ["Description", "ModelTable", "describe", "table"]
