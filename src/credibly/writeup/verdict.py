"""Which model predicts best, and how well, in sentences."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from credibly.display import Text, fixed, matching, significant
from credibly.errors import quoted
from credibly.regression import Fit
from credibly.scoring.censored import WITHHELD
from credibly.writeup.asked import Asked
from credibly.writeup.models import AnyFit
from credibly.writeup.results import Results

# Less than this share of the variance rounds to none.
_LEAST_R2 = 0.005


def ranking(fits: Mapping[str, AnyFit], comparison: pd.DataFrame) -> list[Text]:
    """Return a line for each model, the best first."""
    best, lines = comparison.index[0], []
    for name, row in comparison.to_dict("index").items():
        formula = fits[name].formula
        verdict, *doubts = row["verdict"].replace("best", "predicts best", name == best).split("; ")
        if name != best:
            verdict = f"{'is ' * (not verdict.startswith('may'))}{verdict}"
            verdict += f" (elpd {fixed(row['elpd_diff'])}, se {fixed(row['se_diff'])})"
        text = "; ".join([verdict, *doubts])
        if fits[best].formula in best:
            text = text.replace(quoted(best), "the best")
        lines.append(Text(f"{text}." if formula in name else f"{formula} {text}.", name))
    return lines


def model_to_show(fits: Mapping[str, AnyFit], order: Sequence[str], asked: Asked) -> str:
    """Return the first model in `order` that has the effects asked for, or raise to say why."""
    if not asked.is_specific:
        return order[0]
    own = {name: fit for name in order if isinstance(fit := fits[name], Fit)}
    if having := [name for name, fit in own.items() if asked.applies_to(fit)]:
        return having[0]
    Results.of(
        max(own.values(), key=lambda fit: len(fit.design.kinds), default=fits[order[0]]), asked
    )
    return order[0]


def why_shown(name: str, comparison: pd.DataFrame | None) -> list[Text]:
    if comparison is None or name == comparison.index[0]:
        return []
    return [Text(f"The best model lacks an effect that was asked for, so what follows is {name}.")]


def accuracy(scores: pd.DataFrame, outcome: str) -> str:
    """Return the sentences on a model's accuracy, from those of its scores that are defined."""
    known = {name: value for name, value in scores["estimate"].items() if math.isfinite(value)}
    parts = []
    if "check_loss" in known:
        parts.append(f"it has a check loss of {significant(known['check_loss'])} (lower is better)")
        parts.append(f"{known['below']:.0%} of the rows lie below their predicted quantile")
    elif "brier" in known:
        brier, against = known["brier"], ""
        if known.get("r2", 1) < 1:
            against = f"; the overall rate alone gets {significant(brier / (1 - known['r2']))}"
        parts.append(f"it has a Brier score of {significant(brier)} (lower is better{against})")
        if "accuracy" in known:
            parts.append(f"its likeliest category is right for {known['accuracy']:.0%} of the rows")
        if "auc" in known:
            parts.append(f"an AUC of {fixed(known['auc'], 2)} (0.5 is chance)")
    else:
        if "mae" in known:
            (miss,) = matching([known["mae"]], scores.loc["mae", "se"], 1)
            parts.append(f"it misses {outcome} by {miss} on average")
        elif "mae" in scores.index and WITHHELD not in scores.attrs.get("withheld", []):
            parts.append(f"it gives no usable mean of {outcome}")
        if "coverage_90" in known:
            parts.append(f"its 90% intervals hold {known['coverage_90']:.0%} of the rows")
    if not parts:
        parts.append(f"it has an elpd of {fixed(scores.loc['elpd', 'estimate'])}")
    kinds = {"held-out": "held-out rows", "leave-cluster-out": "each cluster from the others"}
    rows = kinds.get(scores.attrs["kind"], "each row from the others")
    text = f"Predicting {rows}, {', and '.join(parts)}."
    if known.get("r2", 1) < _LEAST_R2:
        return f"{text} It does no better than their overall mean."
    if "r2" in known and "brier" not in known:
        return f"{text} It accounts for {known['r2']:.0%} of the variance."
    return text
