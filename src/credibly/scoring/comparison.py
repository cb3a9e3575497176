"""Which model predicts best, and how sure that is."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import Block, Grid, Table, Text, fixed, significant
from credibly.errors import ModelError, listing, quoted
from credibly.scoring.alignment import Aligned, align
from credibly.scoring.leave_one_out import loo
from credibly.scoring.scorable import Scorable
from credibly.stats import Loo, stacking_weights, weighted

# The standard error of a difference is trustworthy past these (Sivula and others, 2020).
SMALL_DIFFERENCE = 4.0
_FEW_ROWS = 100
_DOMINANT_SHARE = 0.5
_CLEAR_SES = 2.0
# Monte Carlo error past this share of the standard error visibly moves p_worse.
_NOTABLE_NOISE = 0.3


def compare(models: Mapping[str, Scorable | Loo]) -> Table:
    """Rank models of the same rows by leave-one-out elpd, best first.

    `elpd_diff` and `se_diff` are against the best. `p_worse` is the probability of predicting
    worse than the best, by the normal approximation; like the `verdict`, it allows for Monte Carlo
    error as well as for `se_diff`. `weight` is the stacking weight. A transformed outcome, such as
    log(y), is scored on the scale of y.
    """
    results = loo_results(models)
    for name, result in results.items():
        if result.trouble:
            raise ModelError(f"{quoted(name)} cannot be compared. {result.trouble}")
    schemes = {result.scheme.predicts: name for name, result in results.items()}
    if len(schemes) > 1:
        kinds = "; ".join(f"{quoted(name)} scores {predicts}" for predicts, name in schemes.items())
        raise ModelError(
            f"These results answer different questions: {kinds}. Score all in one way."
        )
    titles = {result.scheme.title for result in results.values()}
    title = f"{titles.pop() if len(titles) == 1 else 'Cross-validation'}: comparison".replace(
        "one-out:", "one-out"
    )
    aligned = align(results)
    caveats = list(dict.fromkeys(result.caveat for result in results.values() if result.caveat))
    names, weights = list(results), aligned.weights
    # The rows are in the order of the first result that knows them.
    first = min(results.values(), key=lambda result: result.outcome is None)
    totals = weighted.total(aligned.elpd, weights)
    order = np.argsort(-totals, kind="stable")
    differences = aligned.elpd - aligned.elpd[:, order[:1]]
    shares = stacking_weights(aligned.elpd, weights)

    rows = []
    for j in order:
        gap = float(weighted.total(differences[:, j], weights))
        se = 0.0 if j == order[0] else first.se_of_total(differences[:, j])
        noise = math.hypot(results[names[j]].draws_error, results[names[order[0]]].draws_error)
        verdict = "best"
        if j != order[0]:
            verdict = _verdict(
                gap, math.hypot(se, noise), differences[:, j], aligned, names[order[0]]
            )
            if noise > _NOTABLE_NOISE * se:
                verdict += f"; the gap's Monte Carlo error is {significant(noise, 1)}"
        if results[names[j]].unreliable.any():
            verdict += "; its elpd is unreliable (Pareto k)"
        elif results[names[order[0]]].unreliable.any():
            verdict += "; but the best model's elpd is unreliable (Pareto k)"
        rows.append(
            (
                totals[j],
                first.se_of_total(aligned.elpd[:, j]),
                results[names[j]].p_loo,
                gap,
                se,
                math.nan if j == order[0] else _p_worse(gap, se, noise),
                shares[j],
                verdict,
            )
        )
    frame = pd.DataFrame(
        rows,
        index=pd.Index([names[j] for j in order], name="model", tupleize_cols=False),
        columns=["elpd", "se", "p_loo", "elpd_diff", "se_diff", "p_worse", "weight", "verdict"],
    )
    return Table.of(
        frame,
        partial(
            _blocks,
            title=title,
            scale=aligned.scale,
            transformed=aligned.transformed,
            caveats=caveats,
        ),
    )


def loo_results(models: Any) -> dict[str, Loo]:
    if not isinstance(models, Mapping) or not models:
        raise ModelError("compare takes names and models, as in compare({'small': a, 'big': b}).")
    return {name: m if isinstance(m, Loo) else loo(m) for name, m in models.items()}


def differences_by_row(results: Mapping[str, Loo]) -> pd.DataFrame:
    """Return each row's elpd less that of the model which is best overall, as rows x models."""
    aligned = align(results)
    best = weighted.total(aligned.elpd, aligned.weights).argmax()
    return pd.DataFrame(aligned.elpd - aligned.elpd[:, [best]], aligned.index, list(results))


def _p_worse(gap: float, se: float, noise: float) -> float:
    """Return the probability of being worse, given the gap's Monte Carlo error as `noise`."""
    # The best was picked with its noise, which by itself opens a gap of about this size.
    gap, se = min(gap + noise, 0), math.hypot(se, noise)
    if gap == 0:
        return 0.5
    return 0.5 * math.erfc(gap / se / math.sqrt(2)) if se else 1.0


def _verdict(gap: float, se: float, differences: Floats, aligned: Aligned, best: str) -> str:
    if -gap < SMALL_DIFFERENCE:
        return f"about as good as {quoted(best)}: a difference under 4 is no clear gain"
    if -gap > _CLEAR_SES * se:
        verdict = f"clearly worse than {quoted(best)}"
    else:
        verdict = f"may be worse than {quoted(best)}: the gap is within 2 standard errors"
    if weighted.count(differences, aligned.weights) <= _FEW_ROWS:
        verdict += f"; with {_FEW_ROWS} rows or fewer, the standard error may be too small"
    squares = (differences - weighted.mean(differences, aligned.weights)) ** 2
    squares *= 1 if aligned.weights is None else aligned.weights
    if squares.max() > _DOMINANT_SHARE * squares.sum():
        verdict += (
            f"; row {quoted(aligned.index[squares.argmax()])} dominates the standard error, a "
            "sign that one model is badly wrong there"
        )
    return verdict


def _blocks(
    frame: pd.DataFrame,
    title: str,
    scale: str | None,
    transformed: Sequence[str],
    caveats: Sequence[str],
) -> list[Block]:
    rows = [
        [str(name), *map(fixed, row[:5]), *(fixed(value, 2) for value in row[5:7])]
        for name, *row in frame.itertuples()
    ]
    subject = f" for {scale}" if scale else ""
    blocks: list[Block] = [
        Text(f"{title}{subject}, best first (higher elpd is better)"),
        Grid(["", *frame.columns[:-1]], rows),
        *(Text(verdict, str(name)) for name, verdict in frame["verdict"].items()),
    ]
    if transformed:
        blocks.append(
            Text(
                f"The outcome is transformed in {listing(transformed)}. The Jacobian is added, so "
                f"that every elpd here is for {scale} itself."
            )
        )
    return [*blocks, *map(Text, caveats)]
