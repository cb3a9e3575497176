"""Matrices as people save them, and the errors for those that cannot be used."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from credibly.tables.matrices import as_matrices

LABELS = ["007", "New Hanover", "NA", "d", "e"]
VALUES = 0.5 ** np.abs(np.subtract.outer(range(5), range(5)))
A = pd.DataFrame(VALUES, LABELS, LABELS)
W = pd.DataFrame(1 * (VALUES == 0.5), LABELS, LABELS)
PAIRS = pd.DataFrame({"from": LABELS[:-1], "to": LABELS[1:]})
DATA = pd.DataFrame({"g": ["7", "New Hanover", "d", "e"] * 2, "y": np.arange(8.0)})

FRAMES = {
    "in another order": lambda m: m.iloc[::-1, [1, 0, 3, 4, 2]],
    "with its labels in a column": lambda m: m.reset_index(),
    "with only a header": lambda m: m.reset_index(drop=True),
    "as read.csv names it": lambda m: m.set_axis(["X007", "New.Hanover", "NA", "d", "e"], axis=1),
    "with R's names for columns": lambda m: m.set_axis([f"V{j + 1}" for j in range(5)], axis=1),
    "with R's numbers for rows": lambda m: m.set_axis([1, 2, 3, 4, 5]),
    "as one triangle": lambda m: m.where(np.tri(len(m), dtype=bool)),
}
FILES = {
    "csv": lambda m: m.to_csv(),
    "quoted": lambda m: m.to_csv(quoting=1),
    "named corner": lambda m: m.to_csv(index_label="species"),
    "semicolons": lambda m: m.to_csv(sep=";", decimal=","),
    "tabs": lambda m: m.to_csv(sep="\t"),
    "write.table": lambda m: m.to_csv(sep=" ", index_label=False, quoting=2),
    "Excel's": lambda m: "\ufeff" + m.to_csv(lineterminator=",\r\n") + ",,,\r\n",
    "one triangle": lambda m: m.where(np.tri(len(m), dtype=bool)).to_csv(),
    "only a header": lambda m: m.to_csv(index=False),
}


def assert_reads_as(given, expected):
    matrix = as_matrices({"M": given})["M"]
    values = matrix.values if isinstance(matrix.values, np.ndarray) else matrix.values.toarray()
    rows = matrix.positions(expected.index)
    assert sorted(rows) == list(range(len(matrix.labels)))
    assert_allclose(values[np.ix_(rows, rows)], expected)


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_is_read_by_its_labels(form):
    assert_reads_as(FRAMES[form](A), A)


# With no labels on its rows, so small a matrix looks like a list of pairs.
@pytest.mark.parametrize(
    ("form", "size"), [(f, n) for f in FILES for n in (2, 3, 5) if f != "only a header" or n > 3]
)
def test_a_file_is_read_as_it_was_saved(form, size, tmp_path):
    (path := tmp_path / "a.txt").write_text(FILES[form](A.iloc[:size, :size]), "utf-8", newline="")
    assert_reads_as(path, A.iloc[:size, :size])


@pytest.mark.parametrize(
    "options",
    [{"index": False}, {}, {"index": False, "header": False}, {"sep": ";", "index": False}],
)
def test_neighbours_may_be_pairs_in_either_direction(options, tmp_path):
    both = pd.concat([PAIRS, PAIRS.set_axis(["to", "from"], axis=1)[:2]]).replace("NA", "c")
    both.loc[9] = ["island", None]
    both.to_csv(path := tmp_path / "w.csv", **options)
    labels = ["007", "New Hanover", "c", "d", "e", "island"]
    for given in (both, path):
        assert_reads_as(given, pd.DataFrame(np.pad(W, (0, 1)), labels, labels))


def test_the_header_that_pandas_makes_up_is_no_pair_of_neighbours(tmp_path):
    pd.DataFrame([(1, 2), (2, 3), (3, 4), (4, 5)]).to_csv(path := tmp_path / "w.csv", index=False)
    assert_reads_as(path, pd.DataFrame(W.to_numpy(), [*"12345"], [*"12345"]))
    pd.DataFrame([(0, 2), (2, 1), (1, 3)]).to_csv(path, index=False)
    with pytest.raises(cr.DataError, match="may be two neighbours, or the header"):
        as_matrices({"M": path})


def fitted(term, matrix, data=DATA):
    return cr.fit(f"y ~ {term}", data, matrices={"M": matrix}, prior_only=True, draws=5, seed=1)


def test_neighbours_may_be_true_and_false_or_scaled_by_row():
    first = fitted("car(M, g)", W).group_effects()
    for other in (W == 1, W.div(W.sum(axis=1), axis=0), W + np.eye(5)):
        pd.testing.assert_frame_equal(fitted("car(M, g)", other).group_effects(), first)


def changed(matrix, value, *cells):
    result = matrix.astype(object if isinstance(value, str) else float)
    for cell in cells:
        result.iloc[cell] = value
    return result


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (changed(A, 0.4, (3, 4)), "not symmetric: row 'd', column 'e' is 0.4, but row 'e', col"),
        (changed(A, 1.2, (3, 4), (4, 3)), "not positive definite: 'd' and 'e' have a correlation"),
        (changed(A, -0.9, (2, 4), (4, 2)), "not positive definite: the levels before 'e'"),
        (1 - A, "not positive definite: .* not distances"),
        (A.drop(index="d", columns="d"), "M lacks 1 level of g: 'd'"),
        (A.rename(columns={"d": "f"}), "a row 'd' but no such column, and a column 'f'"),
        (A.rename(index={"d": "e"}), "two rows labelled 'e'"),
        (changed(A, np.nan, (3, 4), (4, 3)), "row 'd', column 'e' is empty"),
        (changed(A, "?", (3, 4)), "is '\\?', which is no number"),
        (A.iloc[:, :4], "5 rows and 4 columns"),
        (VALUES, "has no labels"),
        (pd.DataFrame(VALUES), "lacks 4 levels"),
    ],
)
def test_a_faulty_covariance_gets_its_cause(matrix, message):
    with pytest.raises(cr.DataError, match=message):
        fitted("(1 | gr(g, cov = M))", matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (changed(W, 0, (3, 4)), "not symmetric: row 'e', column 'd' is 1, but"),
        (A, "needs 1 for neighbours"),
        (0 * W, "no area has a neighbour"),
        (PAIRS[:-1], "lacks 1 level of g: 'e'.* no neighbours takes a line"),
    ],
)
def test_a_faulty_map_gets_its_cause(matrix, message):
    with pytest.raises(cr.DataError, match=message):
        fitted("car(M, g)", matrix)


def test_a_matrix_is_copied_and_inverted_once_and_outlasts_saving(tmp_path):
    mine = A.copy()
    fit = fitted("(1 | gr(g, cov = M))", mine)
    mine.iloc[:] = 0
    inverse = fit.model.latent[0].term.structure.precision
    assert fit.update(data=DATA[1:4]).model.latent[0].term.structure.precision is inverse
    fit.update(". ~ 1").save(tmp_path / "fit.nc")
    again = cr.load(tmp_path / "fit.nc").update(fit.formula, data=DATA)
    pd.testing.assert_frame_equal(again.group_effects(), fit.group_effects())
