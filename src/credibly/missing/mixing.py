"""Whether the chains of imputations have forgotten their start, and differ enough from each other.

Each statistic, such as a parameter's posterior mean given a table, is taken to be a first-order
autoregression, as data augmentation makes it in large samples (Schafer, 1997).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from credibly.errors import quoted
from credibly.missing.chains import Imputation
from credibly.missing.covariates import Covariates
from credibly.model import Model

# A statistic passes if its tables are worth this many independent ones, or if their Monte Carlo
# error is at most this many of its sds.
_GOOD_TABLES, _GOOD_ERROR = 16, 0.17
_FEWEST_TABLES, _MOST_ERROR = 8, 0.25
# The chains' first tables may be this many standard errors from their later ones.
_MOST_DRIFT = 4.0


@dataclass(frozen=True)
class Mixing:
    """The `effective` number of tables, whether it is good enough, and any reason for distrust."""

    effective: float
    is_good: bool
    trouble: str | None

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, model: Model, covariates: Covariates, chains: Sequence[Sequence[Imputation]]
    ) -> "Mixing":
        """Test each parameter's mean given a table, and the mean of each column's drawn values."""
        every = [each for chain in chains for each in chain]
        draws = np.stack([model.layout.reported(each.posterior) for each in every], axis=1)
        names, parts, within = (
            [*map(quoted, model.layout.names)],
            [draws.mean(2)],
            [draws.var(2).mean(1)],
        )
        for name in every[0].values:
            scores = covariates.codings[name].scores(
                np.array([each.values[name] for each in every])
            )
            parts.append(scores.mean(axis=1).T)
            # This is the sampling variance that the column's mean would have if it were complete.
            within.append(np.full(scores.shape[2], len(covariates.scores) / scores.shape[1] ** 2))
            names += [f"the mean of {quoted(name)}"] * scores.shape[2]
        means = np.vstack(parts).reshape(len(names), len(chains), -1)
        means -= means.mean(axis=(1, 2), keepdims=True)
        between = (means**2).mean(axis=(1, 2))
        missing = between / (between + np.concatenate(within))
        # This is the lag-1 autocorrelation about the mean of all the chains.
        lag = 1 - (np.diff(means) ** 2).mean(axis=(1, 2)) / (2 * between)
        lag = np.nan_to_num(lag).clip(0, 0.99)
        tables = len(every) * (1 - lag) / (1 + lag)
        error = np.sqrt(missing / tables)
        later = means[:, :, 2:]
        gap = np.abs(means[:, :, 0].mean(axis=1) - later.mean(axis=(1, 2)))
        drifts = gap > _MOST_DRIFT * later.std(axis=(1, 2)) * np.sqrt(1 / len(chains) + 1 / tables)
        drifts &= error > _GOOD_ERROR / 2
        is_good = not (drifts | ((tables < _GOOD_TABLES) & (error > _GOOD_ERROR))).any()
        is_bad, trouble = drifts | ((tables < _FEWEST_TABLES) & (error > _MOST_ERROR)), None
        if is_bad.any():
            trouble = (
                "Do not rely on this fit: the imputations have not converged for "
                f"{names[np.where(is_bad, error, 0).argmax()]}, even after longer runs. Too "
                "much of what would tell it is missing. Leave the emptiest column out of the "
                "model, or name auxiliary columns that predict it."
            )
        own = slice(len(draws))
        typical = np.average(lag[own], weights=np.nan_to_num(missing[own]) + 1e-9)
        return cls(max(len(every) * (1 - typical) / (1 + typical), 3), is_good, trouble)
