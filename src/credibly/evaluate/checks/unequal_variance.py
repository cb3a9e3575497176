"""Whether the noise is larger for some rows than the model allows, and smaller for others."""

import numpy as np

from credibly.arrays import Floats
from credibly.evaluate.checks.case import Case, Sets, Test, as_z, fourths, orthonormal
from credibly.evaluate.checks.finding import Finding, Pattern
from credibly.evaluate.checks.patterns import along
from credibly.evaluate.views.predictors import Predictor

ALL_ROWS = False
_NEWTON_STEPS = 25
# Between absolute values, which lose power, and squares, which one outlier can dominate.
_POWER = 1.5


def prepare(case: Case) -> Test | str:
    if case.outcome.discrete:
        return "a discrete outcome's variance follows from its mean"
    options = [(str(v.node), v.predictor, v.columns) for v in case.variables]
    if len(options) > 1:
        everything = " + ".join(term for term, *_ in options)
        mean = Predictor(f"the predicted {case.label}", "number", case.mean)
        options.append((everything, mean, (case.mean - case.mean.mean())[:, None]))
    bases = [orthonormal(columns) for *_, columns in options]
    usable = [i for i, basis in enumerate(bases) if 0 < basis.shape[1] <= case.df / 4]
    if not usable:
        return "there is no predictor for the noise to vary with"
    df = np.array([[bases[i].shape[1]] for i in usable])

    def statistic(sets: Sets) -> Floats:
        sizes = np.abs(sets.residuals) ** _POWER
        explained = np.array([((bases[i].T @ sizes) ** 2).sum(axis=0) for i in usable])
        return as_z(explained / df / np.maximum(sizes.var(axis=0), 1e-300), df)

    def finding(candidate: int) -> Finding:
        terms, predictor, _ = options[usable[candidate]]
        sigma = "sigma ~ ." if case.formula and case.formula.sigma else "sigma ~"
        formula = f". ~ .; {sigma}{' +' * sigma.endswith('.')} {terms}"
        return Finding(
            "unequal_variance",
            f"{_contrast(case, predictor)} Intervals for new rows are too wide for some and too "
            "narrow for others, and the coefficients' intervals may be off.",
            f"Let the noise vary with {predictor.name}.",
            case.remedy({"formula": formula}),
            _gain(case.residuals, bases[usable[candidate]]),
            Pattern(
                y=np.abs(case.residuals),
                y_label="Size of the residual, in sds",
                expected=0.8,
                **along(predictor),
            ),
        )

    return Test(f"along {', '.join(options[i][1].name for i in usable)}", statistic, finding)


def _contrast(case: Case, predictor: Predictor) -> str:
    is_levels = predictor.has_few_values(4)
    codes = (
        np.searchsorted(predictor.distinct, predictor.values)
        if is_levels
        else fourths(predictor.values)
    )
    present, codes = np.unique(codes, return_inverse=True)
    sds = np.sqrt(np.bincount(codes, case.residuals**2) / np.bincount(codes))
    if is_levels:
        high, low = (
            f"{predictor.name} is {predictor.describe(predictor.distinct[present[i]])}"
            for i in (sds.argmax(), sds.argmin())
        )
    else:
        sds = sds[[0, -1]]
        high, low = (
            f"{predictor.name} is {('low', 'high')[i]}" for i in (sds.argmax(), sds.argmin())
        )
    ratio = sds.max() / max(sds.min(), 1e-6)
    return f"The noise in {case.label} is {ratio:.1f} times as large where {high} as where {low}."


def _gain(residuals: Floats, basis: Floats) -> float:
    """Of a normal whose log variance is linear in `basis`, by Fisher scoring."""
    squares, log_variance = residuals**2 + 1e-6, np.zeros_like(residuals)

    def log_lik(at: Floats) -> float:
        return -len(at) / 2 * float(np.log(np.mean(squares * np.exp(-at)) / squares.mean()))

    for _ in range(_NEWTON_STEPS):
        ratios = squares * np.exp(-log_variance)
        step = basis @ (basis.T @ (ratios / ratios.mean()))
        steps = (
            log_variance + share * step / max(1, np.abs(step).max() / 5)
            for share in (1, 0.5, 0.1, 0)
        )
        log_variance = max(steps, key=log_lik)
    return log_lik(log_variance) - basis.shape[1]
