"""What DATA means on the command line."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from credibly import datasets
from credibly.errors import DataError, did_you_mean, listing, quoted
from credibly.tables import read_table


@dataclass(frozen=True)
class Reading:
    """The options that settle an ambiguous file."""

    sep: str | None
    decimal: str | None
    encoding: str | None

    def table(self, source: str, columns: Sequence[str], labels: Sequence[str]) -> pd.DataFrame:
        """A file wins over a shipped data set of the same name."""
        if source in datasets.names() and not os.path.isfile(source):
            return datasets.load(source)
        if source != "-" and not os.path.exists(source):
            raise DataError(
                f"There is no file {quoted(source, longest=200)}. Check the path."
                f"{did_you_mean(source, datasets.names())} The shipped data sets, which go by "
                f"name alone, are {listing(datasets.names())}."
            )
        return read_table(source, columns, labels=labels, **vars(self))
