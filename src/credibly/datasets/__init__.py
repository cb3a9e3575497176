"""Small published data sets to try things on. README.md, beside them, credits their sources."""

from importlib.resources import files

import pandas as pd

from credibly.errors import DataError, did_you_mean, listing, quoted
from credibly.tables import read_table

__all__ = ["load", "names"]

_LABEL_COLUMNS = {
    "apipop_cells": ["county"],
    "apistrat": ["county"],
    "bcg": ["trial"],
    "btheb": ["id", "drug", "treatment", "visit"],
    "cbpp": ["herd", "period"],
    "engel": [],
    "heart": [],
    "hitters": ["League", "Division", "NewLeague"],
    "huron": [],
    "indo": ["outcome", "rx", "gender", "site"],
    "jobs": [],
    "kidiq": [],
    "lung": ["sex"],
    "mcycle": [],
    "mgus2": ["cause", "sex"],
    "mustard": ["Herbicide"],
    "newcomb": [],
    "nhanes": [],
    "oats": ["B", "V", "N"],
    "pbc": ["died", "hepato"],
    "radon": ["county"],
    "roaches": [],
    "seatbelts": ["month"],
    "sids": ["area"],
    "sids_neighbours": ["area", "neighbour"],
    "sleepstudy": ["Subject"],
    "topo": [],
    "trend": [],
    "wells": [],
    "wine": ["temp", "contact", "judge"],
}


def names() -> list[str]:
    """Return the names that `load` takes."""
    return list(_LABEL_COLUMNS)


def load(name: str) -> pd.DataFrame:
    """Return a fresh copy of a shipped data set, with its label and ID columns as categoricals."""
    if name not in names():
        raise DataError(
            f"There is no data set {quoted(name)}.{did_you_mean(str(name), names())} "
            f"The data sets are {listing(names())}."
        )
    path = str(files(__name__) / f"{name}.csv")
    # The copy gathers the columns in one block, which makes each fit's snapshot quicker.
    return read_table(path, labels=_LABEL_COLUMNS[name], sep=",", encoding="utf-8").copy()
