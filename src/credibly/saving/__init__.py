"""A fit to a file and back, and to ArviZ.

docs/saving.md describes the groups that ArviZ reads. The group `credibly` has these variables:

- `position` is each row's place in the table, and `index_0` and so on are the levels of its index.
- `weights`, if they were an array, and `series_of_dropped`, for `ar()` in row order.
- `unobserved position`, `unobserved column NAME` and `unobserved weights` are for the rows that
  lack only the outcome.
- Each block as it was drawn, with centred predictors: `values of mu`, `values of sigma`, `values of
  smooth 0.0` and so on. A group term has `values of term 0`, the factor of its covariance in `root
  of term 0`, and `effects of term 0` if they differ from those that are reported.
- An imputed fit has `imputed rows 0` and `imputed values 0` (table x cell) and so on for each
  column, `table of each draw`, and `auxiliary 0` and so on. Its first completed table is in
  `constant_data`.
- A matrix is `matrix A`, or if it is sparse, `values of matrix A`, `rows of matrix A` and `columns
  of matrix A`.
- A survey has `design column NAME` for each of its design's columns, in every row of the table. A
  survey or a quantile has `sandwich bread`, `sandwich se` and so on.

The group's attribute `document` is JSON, with these keys:

- `written_by` is the release.
- `formula`, `family`, `link` and `priors` are the model, with every prior as text.
- `request` and `dropped_priors` are the arguments of `fit`, from which `update` starts.
- `engine`, `divergences` and `trouble` say how the run went.
- `kinds` has each column's kind. `learnt` has the levels, knots, scales, centres, bases of smooths,
  grid of survival times, and the column that `cens()` describes.
- `incomplete_rows`, `missing_values` and `rows_without_trials` count what was dropped, and
  `incomplete_rows_differ_in` names the columns in which the dropped rows are unlike the rest.
- `imputations` and `auxiliary` say how each column was drawn, the effective number of tables, and
  each column's labels.
- `matrices` has each matrix's labels, and whether it came as pairs.
- `survey` has the arguments of `Survey`, and its columns' labels.
- `table` has the table's length, and the type and labels of each column and level of the index.

A change of format takes a new version, a step in `migrations.py`, and a new folder in tests/saving
with a file for each kind of model.
"""
