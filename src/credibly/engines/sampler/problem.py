"""A model as the compiled code's `Target`, and its coordinates back as named draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.engines.covariance import partial_priors, root_and_correlations
from credibly.engines.model import GroupDraws, Model, Posterior
from credibly.engines.sampler.compiled import density
from credibly.engines.sampler.compiled.target import Latent, Priors, Target, Work
from credibly.engines.sampler.compiler import compiled
from credibly.engines.sampler.latent import Layout
from credibly.engines.sampler.space import with_own_space
from credibly.families.base import Batch
from credibly.priors import Prior
from credibly.rows import ColumnScales, Rows

_NONE = np.zeros(0)
_NO_INTS = np.zeros(0, dtype=np.int64)


def _owned(values: Any) -> Floats:
    """The one kind of array that the code was compiled for."""
    return np.array(values, dtype=np.float64, order="C")


class Problem:
    """`scalars` names the first coordinates; `guesses` are points to search for the mode from."""

    def __init__(self, model: Model) -> None:
        self.model = model
        rows, extra = _arranged(model)
        x = rows.x - model.scales.centres
        priors = dict(model.priors)
        self.in_theta = np.array(
            [bool(rows.groups) and priors[n].lower == -np.inf for n in model.coefficients]
        )
        self.layout = Layout(rows.groups, x[:, self.in_theta]) if rows.groups else None
        collapsed = bool(
            self.layout and self.layout.is_whole and model.is_linear_normal and rows.steps is None
        )
        self.origin = model.guesses[0][self.in_theta]

        starts, units = _starts_and_units(model, rows)
        others = [parameter.name for parameter in model.family.parameters(1)] + ["ar"] * (
            rows.steps is not None
        )
        first_other = int(bool(model.sigma_coefficients))
        plain = [
            name
            for name, inside in zip(model.coefficients, self.in_theta, strict=True)
            if not inside
        ]
        self.scalars = [*plain, *model.sigma_coefficients, *others[first_other:]]
        terms = []
        for first, group in (
            zip(self.layout.firsts, self.layout.groups, strict=False) if self.layout else ()
        ):
            term = group.term
            terms.append(
                [first, len(term.levels), len(term.effects), len(term.pairs), len(self.scalars)]
            )
            self.scalars += [*term.sd_names, *term.cor_names]
            priors |= partial_priors(term, priors)

        table = _prior_table(
            [priors[name] for name in self.scalars],
            *([part[n] for n in self.scalars] for part in (starts, units)),
        )
        first_values = table.origin
        self.guesses = [
            _coordinates(table, np.r_[guess[~self.in_theta], first_values[len(plain) :]])
            for guess in model.guesses
        ]
        offset = (0 if rows.offset is None else rows.offset) + x[:, self.in_theta] @ self.origin
        weights = _owned(np.ones(len(rows)) if rows.weights is None else rows.weights)
        sigma_x = np.zeros((len(rows), 0))
        if model.sigma_scales is not None and rows.sigma_x is not None:
            sigma_x = rows.sigma_x - model.sigma_scales.centres
        latent = self._latent(terms, [priors[n] for n in model.coefficients if n not in set(plain)])
        residuals = rows.observed - offset
        if collapsed and self.layout:
            curvature, _ = self.layout.quadratic(weights, np.zeros(self.layout.size))
            latent = latent._replace(
                curvature=curvature, linear=self.layout.design.T @ (weights * residuals)
            )

        batch = Batch(
            model.link.code,
            _owned(rows.y),
            _owned(extra),
            weights,
            _NONE,
            _NONE,
            np.ones(len(others)),
            _NONE,
            _NONE,
            _NONE,
        )
        self.target = with_own_space(
            Target(
                table,
                _owned(x[:, ~self.in_theta].T),
                _owned(sigma_x.T),
                _owned(offset),
                batch,
                first_other,
                latent,
                collapsed,
                float(weights @ residuals**2),
                float(weights.sum()),
                Work(*[_NONE] * len(Work._fields)),
            )
        )
        self.kernel = compiled(model.family.kernel if rows.steps is None else density.ar_kernel)
        self.density = compiled(density.log_density)

    def _latent(self, terms: list[list[int]], priors: Sequence[Prior]) -> Latent:
        table = _prior_table(priors, self.origin, np.ones(len(priors)))
        # The last two arguments of every unbounded prior are its location and its scale.
        location, scale = np.reshape([prior.arguments[-2:] for prior in priors], (-1, 2)).T
        rest = (
            np.array(terms, dtype=np.int64).reshape(-1, 5),
            table,
            scale**-2,
            location - self.origin,
        )
        if self.layout is None:
            return Latent(
                _NO_INTS.reshape(0, 0), _NONE.reshape(0, 0), _NO_INTS, _NO_INTS, _NONE, _NONE, *rest
            )
        layout = self.layout
        curvature, linear = np.zeros(len(layout.rows)), np.zeros(layout.size)
        return Latent(
            layout.columns, layout.values, layout.starts, layout.rows, curvature, linear, *rest
        )

    @property
    def size(self) -> int:
        """The number of coordinates that the sampler moves."""
        return len(self.scalars) + (0 if self.target.collapsed else len(self.target.latent.linear))

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density and its gradient at each row. Coordinates that are left off are 0."""
        padded = np.zeros((len(points), self.size))
        padded[:, : points.shape[1]] = points
        results, gradients = np.empty(len(points)), np.empty_like(padded)
        control = np.zeros(2, dtype=np.int64)
        compiled(density.log_densities)(
            self.density, self.kernel, self.target, padded, results, gradients, control
        )
        return results, gradients[:, : points.shape[1]]

    def posterior(self, engine: str, draws: Floats, rng: np.random.Generator) -> Posterior:
        """From coordinates x draws, which are overwritten."""
        if self.target.collapsed:
            scalars, draws = (
                draws,
                np.empty((len(draws) + len(self.target.latent.linear), draws.shape[1])),
            )
            draws[: len(scalars)] = scalars
            rng.standard_normal(out=draws[len(scalars) :])
        compiled(density.to_parameters)(self.target, draws)
        named, theta = dict(zip(self.scalars, draws, strict=False)), draws[len(self.scalars) :]
        coefficients = np.empty((len(self.in_theta), draws.shape[1]))
        coefficients[self.in_theta] = self.origin[:, None] + theta[len(theta) - len(self.origin) :]
        coefficients[~self.in_theta] = draws[: len(self.target.x)]

        groups = {}
        for first, group in (
            zip(self.layout.firsts, self.layout.groups, strict=False) if self.layout else ()
        ):
            root, correlations = root_and_correlations(group.term, named)
            named |= correlations
            effects = theta[first : first + len(group.term.levels) * len(root)]
            groups[group.term.number] = GroupDraws(effects.reshape(-1, *root.shape[1:]), root)
        others = {name: named[name] for name in list(self.model.priors)[len(coefficients) :]}
        return Posterior(engine, coefficients, others, tuple(groups[n] for n in sorted(groups)))


def _arranged(model: Model) -> tuple[Rows, Floats]:
    """The rows in the order that their kernel wants, with each one's trials or gap."""
    rows = model.working_rows
    if rows.steps is not None:
        order, gaps = rows.in_time_order()
        return rows[order], gaps
    if model.family.discrete:
        rows = rows[np.argsort(rows.observed, kind="stable")]
    return rows, np.ones(len(rows)) if rows.trials is None else rows.trials


def _starts_and_units(model: Model, rows: Rows) -> tuple[dict[str, float], dict[str, float]]:
    """A first value for each parameter, and a size by which it might plausibly change."""

    def per_column(names: Sequence[str], scales: ColumnScales, size: float) -> dict[str, float]:
        lengths = (
            np.where(scales.sds > 0, scales.sds, 1)
            if scales.intercept
            else np.where(scales.peaks > 0, scales.peaks, 1)
        )
        return dict(zip(names, size / lengths, strict=True))

    family = model.family
    starts = dict.fromkeys(model.priors, 0.0) | dict(
        zip(model.coefficients, model.guesses[0], strict=True)
    )
    starts |= dict(
        zip((p.name for p in family.parameters(1)), family.start(rows.observed), strict=True)
    )
    units = {name: abs(start) or model.spread for name, start in starts.items()}
    units |= per_column(model.coefficients, model.scales, model.spread)
    if model.sigma_scales is not None:
        units |= per_column(model.sigma_coefficients, model.sigma_scales, 1)
        assert rows.sigma_x is not None
        sample = (rows.sigma_x - model.sigma_scales.centres)[:: len(rows) // 5000 + 1]
        level = np.linalg.lstsq(sample, np.full(len(sample), np.log(starts["sigma"])))[0]
        starts |= dict(zip(model.sigma_coefficients, level, strict=True))
    for group in rows.groups:
        sizes = per_column(
            group.term.sd_names, ColumnScales.of(group.z, None, False), model.spread / 2
        )
        starts, units = starts | sizes, units | sizes
    return starts, units


def _prior_table(priors: Sequence[Prior], starts: Any, units: Any) -> Priors:
    kernels = [prior.for_kernel() for prior in priors]
    return Priors(
        np.array([code for code, _ in kernels], dtype=np.int64),
        _owned([arguments for _, arguments in kernels]).reshape(-1, 3),
        _owned([prior.lower for prior in priors]),
        _owned([prior.upper for prior in priors]),
        _owned(starts),
        _owned(units),
    )


def _coordinates(table: Priors, values: Floats) -> Floats:
    """A value outside its prior's range is moved inside."""
    with np.errstate(all="ignore"):
        margin = np.minimum(table.unit, table.upper - table.lower) / 20
        inside = np.where(values <= table.lower, table.lower + margin, values)
        inside = np.where(inside >= table.upper, table.upper - margin, inside)
        room = np.where(np.isinf(table.upper), table.unit, table.upper - inside)
        return np.where(
            np.isinf(table.lower),
            (values - table.origin) / table.unit,
            np.log((inside - table.lower) / room),
        )
