"""The result of leave-one-out cross-validation."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.display import Block, Grid, Printable, Text, fixed, significant, warning
from credibly.errors import counted, named_rows
from credibly.stats import weighted
from credibly.stats.outcome import Outcome


@dataclass(frozen=True, eq=False)
class PsisDiagnostics:
    """Per row: the Pareto k (infinite if it cannot be estimated), MCSE and effective draws.

    Rows that rest on the same draws err together. `joint_mcse` is the error of the total over the
    rows marked `is_joint`. The others' errors are taken to be independent.
    """

    pareto_k: Floats
    mcse: Floats
    ess: Floats
    k_threshold: float
    joint_mcse: float = 0.0
    is_joint: Bools | None = None

    @property
    def unreliable(self) -> Bools:
        return ~(self.pareto_k <= self.k_threshold)


@dataclass(frozen=True, eq=False)
class Scheme:
    """How rows were held out. Two results compare only if they agree in what it `predicts`."""

    method: str | None = None
    predicts: str = "left-out rows"
    title: str = "Leave-one-out"
    folds: Ints | None = None
    how: str = "by refitting"


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Printable):
    """Expected log predictive density (elpd) of each row given the others; higher is better.

    `psis` is None for an exact result, and `outcome` for one made from an array, whose
    coordinates are `labels`. `trouble` says why the fit's draws cannot be relied on, if so.
    """

    row_elpd: Floats
    row_p_loo: Floats
    psis: PsisDiagnostics | None = None
    outcome: Outcome | None = None
    caveat: str | None = None
    trouble: str | None = None
    row_methods: Any = None
    scheme: Scheme = field(default_factory=Scheme)
    labels: pd.Index | None = None
    folds_mcse: float = 0.0

    @property
    def method(self) -> str:
        """`"exact"`, `"psis"`, `"integrated psis"`, `"psis with refits"`, `"kfold"`, `"future"`.

        For a survey or a quantile, it is `"folds"`.
        """
        if self.psis is None:
            return self.scheme.method or "exact"
        if self._by("refit", "joint refit").any():
            return "psis with refits"
        return "integrated psis" if self._by("integrated").any() else "psis"

    def _by(self, *methods: str) -> Bools:
        if self.row_methods is None:
            return np.full(len(self.row_elpd), "psis" in methods)
        return np.isin(self.row_methods, methods)

    @property
    def unreliable(self) -> Bools:
        """The rows whose Pareto k is high or unknown, and which were not refitted."""
        return self._by("psis", "integrated") & (self.psis is not None and self.psis.unreliable)

    @property
    def elpd(self) -> float:
        return float(weighted.total(self.row_elpd, self._weights))

    @property
    def se(self) -> float:
        return self.se_of_total(self.row_elpd)

    @property
    def p_loo(self) -> float:
        """The effective number of parameters."""
        return float(weighted.total(self.row_p_loo, self._weights))

    @property
    def p_loo_se(self) -> float:
        return self.se_of_total(self.row_p_loo)

    def se_of_total(self, values: Floats) -> float:
        """Return the standard error of the total of a value for each row, under any design."""
        if self.outcome is None:
            return weighted.se_of_total(values, None)
        return self.outcome.se_of_total(values)

    @property
    def looic(self) -> float:
        return -2 * self.elpd

    @property
    def looic_se(self) -> float:
        return 2 * self.se

    @property
    def mcse(self) -> float:
        """The Monte Carlo error of `elpd`: 0 if exact, and NaN if a row is unreliable."""
        return float("nan") if self.unreliable.any() else self.draws_error

    @property
    def draws_error(self) -> float:
        """The Monte Carlo error of `elpd`, which is only a lower bound if a row is unreliable."""
        if self.psis is None:
            return self.folds_mcse
        # A row's copies share one estimate, and so one error.
        errors = self.psis.mcse * (1 if self._weights is None else self._weights)
        apart = errors if self.psis.is_joint is None else errors[~self.psis.is_joint]
        return float(np.linalg.norm([*apart[np.isfinite(apart)], self.psis.joint_mcse]))

    @property
    def log_jacobian(self) -> pd.Series | None:
        """Per row, what turns `elpd` for a transformed outcome into that of the raw column."""
        if self.outcome is None or self.outcome.log_jacobian is None:
            return None
        return pd.Series(self.outcome.log_jacobian, self._index, name="log_jacobian")

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """`elpd p_loo pareto_k method` per row. With weights, of one copy, beside its `weight`."""
        columns = {
            "elpd": self.row_elpd,
            "p_loo": self.row_p_loo,
            "pareto_k": np.nan if self.psis is None else self.psis.pareto_k,
            "method": self.method if self.row_methods is None else self.row_methods,
        }
        if self.scheme.folds is not None:
            columns["fold"] = self.scheme.folds + 1
        if self._weights is not None:
            columns["weight"] = self._weights
        return pd.DataFrame(columns, index=self._index)

    @property
    def _weights(self) -> Floats | None:
        return None if self.outcome is None else self.outcome.weights

    @property
    def _unit(self) -> str:
        return "row" if self.outcome is None else self.outcome.unit

    @property
    def _index(self) -> pd.Index:
        if self.outcome is not None:
            return self.outcome.index
        return pd.RangeIndex(len(self.row_elpd)) if self.labels is None else self.labels

    def blocks(self) -> list[Block]:
        subject = "" if self.outcome is None else f" for {self.outcome.label}"
        how = "exact" if self.psis is None else "by Pareto-smoothed importance sampling (PSIS)"
        how = self.scheme.how if self.scheme.method else how
        totals = [
            ("elpd", self.elpd, self.se),
            ("p_loo", self.p_loo, self.p_loo_se),
            ("looic", self.looic, self.looic_se),
        ]
        return [
            *warning(self.trouble),
            Text(f"{self.scheme.title}{subject}, {counted(len(self.row_elpd), self._unit)}, {how}"),
            Grid(["", "estimate", "se"], [[name, fixed(a), fixed(b)] for name, a, b in totals]),
            *self.cautions(),
        ]

    def cautions(self) -> list[Text]:
        """Return what a reader should know about these scores."""
        return [*self._reliability(), *([Text(self.caveat)] if self.caveat else [])]

    def _reliability(self) -> list[Text]:
        if self.psis is None:
            return []
        limit = fixed(self.psis.k_threshold, 2)
        notes = []
        if count := int(self._by("integrated").sum()):
            notes.append(
                Text(f"For {counted(count, 'row')}, the own group's effects were integrated out.")
            )
        if (refitted := self._by("refit", "joint refit")).any():
            manner = "several of them at a time" if self._by("joint refit").any() else "each one"
            rows = named_rows(self._index[refitted], self._unit)
            notes.append(
                Text(f"Pareto k was high for {rows}, so the model was refitted without {manner}.")
            )
        elif not self.unreliable.any():
            error = significant(self.mcse, 1)
            notes.append(
                Text(f"Every Pareto k is good (at most {limit}). Monte Carlo SE: {error}.")
            )
        return [*notes, *self._warnings(limit)]

    def _warnings(self, limit: str) -> list[Text]:
        assert self.psis is not None
        unknown = self.unreliable & ~np.isfinite(self.psis.pareto_k)
        faults = [
            (self.unreliable & ~unknown, f"is above {limit}", "is unreliable"),
            (unknown, "could not be estimated", "is unchecked"),
        ]
        return [
            Text(
                f"Pareto k {fault} for {named_rows(self._index[rows], self._unit)}, so the elpd "
                f"{effect} there.",
                warning=True,
            )
            for rows, fault, effect in faults
            if rows.any()
        ]
