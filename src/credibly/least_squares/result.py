"""Least squares on credibly's formulas, with the output of R's `lm` and broom."""

import math
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import Block, Printable
from credibly.errors import DataError, FormulaError, ModelError, require_choice
from credibly.fitting.inputs import read_inputs, require_computable
from credibly.formula import Design, Frame, ParsedFormula
from credibly.least_squares.printout import summary_blocks
from credibly.least_squares.solution import LeastSquares
from credibly.rows import LinearRows
from credibly.stats.intervals import as_widths


def ols(formula: str, data: Any, weights: Any = None) -> "Ols":
    """Fit a regression by least squares.

    `weights` are precisions, as in R's `lm`: a row's variance is sigma² / weight.
    """
    resolved, table, row_weights = read_inputs(ParsedFormula.parse(formula), data, weights)
    if resolved.groups or resolved.correlation or resolved.others or resolved.trials:
        raise FormulaError(
            "Least squares has no group terms, correlated errors, trials or formula for sigma. "
            "Use credibly.fit."
        )
    if resolved.censoring or resolved.se:
        raise FormulaError(
            f"Least squares takes each outcome as it stands, and cannot use {resolved.left}. Use "
            "credibly.fit with the same formula."
        )
    for term in resolved.nonlinear:
        raise FormulaError(
            f"{term.call} is not linear in its parameters, as ols needs. Use credibly.fit with the "
            "same formula."
        )
    for spec in resolved.curves:
        raise FormulaError(
            f"Least squares cannot learn how smooth {spec.call} is. Use credibly.fit, or a curve "
            f"of a fixed size, such as ns({spec.variables[0]}, 4)."
        )
    return Ols(*Design.learn(resolved, table, row_weights, least_squares=True))


class Ols(Printable):
    """A least-squares fit, made by `credibly.ols`. A redundant column's coefficient is NaN."""

    def __init__(self, design: Design, frame: Frame) -> None:
        self.design = design
        self._frame = frame
        rows = frame.rows.linear()
        require_computable(
            [design.formula.outcome_label, *design.coefficients],
            np.r_[np.abs(rows.observed).max(), np.abs(rows.x).max(axis=0)],
        )
        self._solution = LeastSquares.of(rows, design.formula.mean.intercept)

    @property
    def formula(self) -> str:
        return str(self.design.formula)

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._frame.rows)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the rows used, with all the table's columns."""
        return self._frame.used_table.copy()

    @property
    def observed(self) -> pd.Series:
        """The outcome on the model's scale."""
        return self._frame.observed()

    @property
    def precisions(self) -> Floats | float:
        """The weight of each row used, or 1."""
        return 1.0 if self._frame.rows.weights is None else self._frame.rows.weights.copy()

    @property
    def frame(self) -> Frame:
        return self._frame

    def mean_and_se(self, rows: LinearRows, index: pd.Index) -> tuple[Floats, Floats]:
        """Return the fitted value at rows of the design, and its standard error."""
        fitted, spread = self._solution.predict(rows, index)
        return fitted, self._sigma * np.sqrt(spread)

    @cached_property
    def _df(self) -> int:
        return self.n - self._solution.rank

    @cached_property
    def _sigma(self) -> float:
        return math.sqrt(self._solution.rss / self._df) if self._df else math.nan

    def _multiplier(self, width: float) -> float:
        from scipy.special import stdtrit

        widths = as_widths(width)
        if len(widths) > 1:
            raise DataError("A least-squares table holds one interval. Give one width at a time.")
        return float(stdtrit(self._df, (1 + widths[0]) / 2)) if self._df else math.nan

    def predictions(
        self, data: Any = None, seed: int | None = None, draws: int | None = None
    ) -> NoReturn:
        raise ModelError(
            "A least-squares fit has no draws to score. Use credibly.fit with the same formula, "
            "or .glance() for its R² and sigma."
        )

    def vcov(self) -> pd.DataFrame:
        """Return the estimated covariance of the coefficients."""
        names = list(self.design.coefficients)
        return pd.DataFrame(self._sigma**2 * self._solution.unscaled_covariance(), names, names)

    def tidy(self, width: float = 0.95) -> pd.DataFrame:
        """Return `term estimate std.error statistic p.value conf.low conf.high` by coefficient."""
        from scipy.special import stdtr

        estimate = self._solution.coefficients()
        error = self._sigma * np.sqrt(np.diag(self._solution.unscaled_covariance()))
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = estimate / error
        margin = self._multiplier(width) * error
        return pd.DataFrame(
            {
                "term": self.design.coefficients,
                "estimate": estimate,
                "std.error": error,
                "statistic": statistic,
                "p.value": 2 * stdtr(self._df or math.nan, -np.abs(statistic)),
                "conf.low": estimate - margin,
                "conf.high": estimate + margin,
            }
        )

    def glance(self) -> pd.DataFrame:
        """Return one row of statistics on the whole fit.

        R² is uncentred if there is no intercept, and leaves any offset out.
        """
        from scipy.special import fdtrc

        solution, n, weights = self._solution, self.n, self._frame.rows.weights
        rss, explained = np.float64(solution.rss), np.float64(solution.explained)
        slopes = solution.rank - solution.intercept
        with np.errstate(divide="ignore", invalid="ignore"):
            r_squared = explained / (explained + rss)
            statistic = explained / slopes / self._sigma**2 if slopes else math.nan
            log_lik = -n / 2 * (np.log(2 * np.pi * rss / n) + 1)
        if weights is not None:
            log_lik += np.log(weights).sum() / 2
        adjusted = 1 - (1 - r_squared) * (n - solution.intercept) / (self._df or math.nan)
        row = {
            "r.squared": r_squared,
            "adj.r.squared": adjusted,
            "sigma": self._sigma,
            "statistic": statistic,
            "p.value": fdtrc(slopes, self._df, statistic) if statistic >= 0 else math.nan,
            "df": slopes or math.nan,
            "logLik": log_lik,
            "AIC": -2 * log_lik + 2 * (solution.rank + 1),
            "BIC": -2 * log_lik + math.log(n) * (solution.rank + 1),
            "deviance": rss,
            "df.residual": self._df,
            "nobs": n,
        }
        return pd.DataFrame([row])

    def augment(
        self, data: Any = None, interval: str | None = None, width: float = 0.95
    ) -> pd.DataFrame:
        """Return the table with `.fitted .se.fit .resid`; for the fitted rows, their influence too.

        That is `.hat .sigma .cooksd .std.resid`. `interval` adds `.lower .upper`: "confidence"
        for the mean, or "prediction" for a new observation of weight 1.
        """
        frame = self._frame if data is None else self.design.apply(data, outcome=False)
        fitted, spread = self._solution.predict(frame.rows.linear(), frame.index)
        added = {".fitted": fitted}
        if interval is not None:
            require_choice("interval", interval, ["confidence", "prediction"])
            sd = self._sigma * np.sqrt(spread + (interval == "prediction"))
            margin = self._multiplier(width) * sd
            added |= {".lower": fitted - margin, ".upper": fitted + margin}
        added[".se.fit"] = self._sigma * np.sqrt(spread)
        if data is None:
            return frame.used_table.assign(**added, **self._influence(spread))
        added = {name: frame.aligned(values) for name, values in added.items()}
        if set(self.design.kinds) <= set(frame.table.columns):
            observed = self.design.outcome_where_known(frame.table)
            added[".resid"] = observed - added[".fitted"]
        return frame.table.assign(**added)

    def _influence(self, spread: Floats) -> dict[str, Floats]:
        solution, weights = self._solution, self._frame.rows.weights
        hat = spread if weights is None else weights * spread
        # A row that fits itself perfectly has no residual to judge.
        hat[hat > 1 - 1e-12] = 1
        with np.errstate(divide="ignore", invalid="ignore"):
            deleted = np.where(hat < 1, solution.weighted_residuals / np.sqrt(1 - hat), np.nan)
            rest = np.maximum(solution.rss - np.nan_to_num(deleted) ** 2, 0)
            # For a gross outlier the subtraction cancels every digit.
            if self._df > 1 and rest.min() < 1e-6 * solution.rss:
                others = self._frame.rows.linear()[np.arange(self.n) != rest.argmin()]
                rest[rest.argmin()] = LeastSquares.of(others, solution.intercept).rss
            without = rest / (self._df - 1)
            standardised = deleted / self._sigma
            return {
                ".resid": solution.residuals,
                ".hat": hat,
                ".sigma": np.sqrt(without) if self._df > 1 else np.full(self.n, np.nan),
                ".cooksd": standardised**2 * hat / (1 - hat) / solution.rank,
                ".std.resid": standardised,
            }

    def blocks(self) -> list[Block]:
        return summary_blocks(self._frame, self._solution, self.tidy(), self.glance().iloc[0])
