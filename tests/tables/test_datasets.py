from importlib.resources import files

import pandas as pd
import pytest

from credibly import datasets
from credibly.errors import DataError


def test_every_file_is_listed_and_credited():
    folder = files(datasets)
    shipped = sorted(file.name[:-4] for file in folder.iterdir() if file.name.endswith(".csv"))
    assert datasets.names() == shipped
    assert all(f"`{name}`" in (folder / "README.md").read_text() for name in shipped)


@pytest.mark.parametrize("name", datasets.names())
def test_values_are_those_that_pandas_reads(name):
    labels = dict.fromkeys(datasets._LABEL_COLUMNS[name], str)
    expected = pd.read_csv(files(datasets) / f"{name}.csv", dtype=labels)
    expected = expected.astype(dict.fromkeys(labels, "category"))
    pd.testing.assert_frame_equal(datasets.load(name), expected, check_categorical=False)


def test_numbered_labels_are_in_numeric_order():
    assert datasets.load("cbpp")["herd"].cat.categories.tolist() == [str(n) for n in range(1, 16)]


def test_each_load_is_fresh():
    first = datasets.load("kidiq")
    first.loc[0, "kid_score"] = 0
    assert datasets.load("kidiq").loc[0, "kid_score"] == 65


def test_unknown_name():
    with pytest.raises(DataError, match=r"Did you mean 'radon'\?.*'bcg', .*'cbpp'"):
        datasets.load("raddon")
