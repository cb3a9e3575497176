"""One small model of each kind, and all that a fit of it must say again once it is loaded.

    python tests/saved_kinds.py FOLDER

writes the fixtures of a new format. Those of a released format are never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import credibly as cr

KINDS = {
    "exact": ("y ~ scale(x) + poly(t, 2) + g + day", {"priors": {"*": "normal(0, 3)"}}),
    "lognormal": ("t ~ ns(x, 2) + flag", {"family": "lognormal"}),
    "weights": ("y ~ x", {"weights": "w"}),
    "metropolis": ("count ~ scale(x) + g + offset(log(t))", {"family": "poisson"}),
    "nuts": ("count | trials(n) ~ x", {"family": "binomial", "link": "probit", "engine": "nuts"}),
    "groups": ("y ~ x + (x | k)", {}),
    "ar": ("y ~ x + ar()", {}),
    "second_order": ("y ~ x + ar(p = 2); sigma ~ t", {}),
    "unstr": ("y ~ x + unstr(g, subject)", {"family": "student_t"}),
    "latent_series": ("count ~ x + ar(t, p = 2)", {"family": "poisson"}),
    "sigma": ("y ~ x; sigma ~ t", {}),
    "labels": ("answer ~ x", {"family": "bernoulli"}),
    "prior_only": ("y ~ x + (1 | k)", {"prior_only": True}),
    "products": ("y ~ day * g + I(x^2) + x", {"priors": {"x": "normal(0, 1)"}}),
    "cell_means": ("y ~ 0 + g + x + (x || k) + (t | g); sigma ~ 0 + flag", {"prior_only": True}),
    "uneven_trials": ("I(count * (w > 0)) | trials(n * w) ~ x * t", {"family": "binomial"}),
    "shape": ("I(1000 + t) ~ x", {"family": "gamma"}),
    "formulas": (
        "count ~ x; shape ~ t; zi ~ (x | k) + offset(-t)",
        {"family": "zero_inflated_negative_binomial"},
    ),
    "ordinal": ("w ~ x", {"family": "ordinal"}),
    "categorical": ("g ~ x", {"family": "categorical"}),
    "hurdle": ("count ~ x; hu ~ t", {"family": "hurdle_poisson"}),
    "cox": ("Surv(t, 1 - flag) ~ x", {"family": "cox"}),
    "follow_up": ("Surv(t, t + 1 + x^2, w > 0) ~ tv(x) + strata(flag)", {"family": "cox"}),
    "repeated_events": ("Surv(t, 1 - flag) ~ x + cluster(day)", {"family": "loglogistic"}),
    "competing_risks": ('Surv(t, g, censored = "a") ~ x', {"family": "cox"}),
    "com_poisson": ("count ~ x", {"family": "com_poisson"}),
    "censored": ("y | cens(w - 1) ~ x", {}),
    "standard_errors": ("y | se(t) ~ x + (1 | k)", {}),
    "smooths": ("y ~ s(x, k = 5, by = flag) + s(t, k = 4, period = 3)", {}),
    "related": (
        "y ~ x + (1 | gr(k, cov = A)) + car(W, g)",
        {
            "matrices": {
                "A": pd.DataFrame(0.3 + np.eye(6), *[[7, *range(100, 105)]] * 2),
                "W": pd.DataFrame({"area": [*"abc"], "neighbour": [*"bcd"]}),
            }
        },
    ),
    "surfaces": ("y ~ gp(x) + te(x, t, k = 3) + s(t, by = count, k = 4)", {}),
    "shared_effects": ("y ~ x + (x | p | k); sigma ~ (1 | p | k)", {}),
    "named_curve": ("y ~ SSlogis(x, top, 0, scal); top ~ flag", {}),
    "expression": (
        "count ~ nl(a * t^b); a ~ (1 | k)",
        {"family": "poisson", "priors": {"a": "normal(1, 1)", "b": "normal(0, 0.5)"}},
    ),
    "monotonic": ("y ~ x + mo(w)", {}),
    "imputed": ("y ~ x + g", {"impute": ["t"]}),
    "survey": ("y ~ x", {"survey": cr.Survey(weights="w", strata="flag", clusters="subject")}),
    "quantile": ("y ~ x", {"family": "quantile(0.75)"}),
    "shrinkage": ("y ~ x + t + g", {"priors": {"*": "horseshoe(1)"}}),
}


def rows(size=40):
    """Made without a random generator, whose streams may change."""
    i = np.arange(size)
    x, noise = np.sin(1.3 * i).round(3), np.sin(i * i * 0.7).round(3)
    table = pd.DataFrame(
        {
            "y": 1 + 2 * x + noise + i % 5 / 2,
            "x": x,
            "t": 1 + i * 7 % 11 / 4,
            "g": np.resize(["a", "b", "c"], size),
            "k": 100 + i % 5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(i * i % 37, unit="D"),
            "flag": i % 4 == 0,
            "w": i % 3,
            "count": i * i % 7,
            "n": 9,
            "subject": i // 3,
            "answer": np.where(x + noise > 0, "yes", "no"),
        },
        index=[f"r{at}" for at in i],
    )
    table.loc["r7", "x"] = np.nan
    return table


def fitted(kind):
    formula, options = KINDS[kind]
    return cr.fit(formula, rows(), chains=2, draws=50, seed=1, **options)


def new_rows():
    return rows().head(3).assign(k=[100, 7, 7])


def fixed_results(fit):
    """Those that follow from the saved draws with no random numbers."""
    results = {
        "mean": fit.summary()["mean"],
        "expected": fit.expected(rows().head(3)).summary()["mean"],
        "log_lik": fit.log_lik().summary()["mean"].head(9),
    }
    return {name: {str(k): v for k, v in each.items()} for name, each in results.items()}


def all_results(fit):
    """As text that changes with any digit."""
    predict = fit.expected if fit.model.family.quantile else fit.predict
    frames = [fit.summary(), fit.draws(), fit.residuals().summary(), predict().summary()]
    frames += [predict(new_rows(), seed=5).summary(), fit.log_lik(new_rows()).summary()]
    if fit.design.formula.groups:
        frames.append(fit.group_effects())
    if not fit.arguments.get("prior_only"):
        frames += [cr.loo(fit).pointwise, cr.score(fit), cr.score(fit, rows().tail(9))]
    return [str(fit), repr(fit.priors), repr(fit.arguments), *(f.to_csv() for f in frames)]


if __name__ == "__main__":
    folder, fits = Path(sys.argv[1]), {kind: fitted(kind) for kind in KINDS}
    for kind, fit in fits.items():
        fit.save(folder / f"{kind}.nc")
    results = {kind: fixed_results(fit) for kind, fit in fits.items()}
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
