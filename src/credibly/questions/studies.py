"""New studies like a pilot: its design resampled, and outcomes drawn from its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import ModelError, did_you_mean, listing, quoted
from credibly.fitting import FitRecord
from credibly.formula.nodes import names_in
from credibly.model import Outline, Posterior
from credibly.predict.covariates import numbers_of
from credibly.predict.parameters import require_allowed
from credibly.rows import Response, Rows, is_censored
from credibly.sampling import is_nested
from credibly.seeds import generator, streams_from
from credibly.stats.distinct import joint_codes
from credibly.stats.survival import kaplan_meier
from credibly.structure import Independent


@dataclass(frozen=True, eq=False)
class Studies:
    """Studies of any number of a `pilot`'s rows, or of its groups in the column `unit`.

    Groups within a unit are new in each copy of it. Any others keep their number, with new effects.
    """

    pilot: FitRecord
    balanced: Sequence[str]
    unit: str | None

    def require_reproducible(self) -> None:
        """Raise if the pilot's design has a part that cannot be drawn again."""
        model, formula = self.pilot.model, self.pilot.design.formula
        response, known = model.rows.response, list(formula.grouping_columns)
        if formula.correlation and formula.correlation.series:
            known += names_in(formula.correlation.series)
        if self.unit is not None and self.unit not in known:
            raise ModelError(
                f"unit= names a column of groups, and the model has {listing(known) or 'none'}, "
                f"not {quoted(self.unit)}.{did_you_mean(str(self.unit), known)} Leave it out to "
                "count rows, or give the model a term such as (1 | g)."
            )
        for block in (b for b in model.latent if not (b.is_exchangeable or b.term.is_basis)):
            raise ModelError(
                f"The levels of {block.term.name} are related to each other, and the pilot does "
                "not say how new ones would be. Plan with independent groups, as (1 | g)."
            )
        if (times := model.rows.times) and not (self.unit and self._is_within(times.series)):
            raise ModelError(
                "Correlated errors belong to a whole series, so a new study must count series. "
                "Name their column with unit=."
            )
        if any(each is not None for each in (response.entry, response.causes, response.subjects)):
            raise ModelError(
                "power cannot draw late entry, changing predictors or competing causes again. Plan "
                "from a fit of Surv(time, event), with one row for each subject."
            )
        if (bounds := response.bounds) is not None:
            is_interval = is_censored(bounds) & np.isfinite(bounds).all(axis=1)
            if (is_interval if response.rounded is None else is_interval & ~response.rounded).any():
                raise ModelError(
                    "The pilot has outcomes within intervals, and does not say when else its rows "
                    "were looked at. Plan from a fit of their midpoints."
                )

    @cached_property
    def units(self) -> Ints:
        """Each pilot row's unit."""
        frame = self.pilot.frame
        if self.unit is None:
            return np.arange(len(frame.rows))
        return joint_codes([numbers_of(frame.scope.columns[self.unit])], len(frame.rows))

    @property
    def kept_groups(self) -> dict[str, int]:
        """The groupings that do not grow with the study, each with its number of levels."""
        codes, groups = self.pilot.model.rows.columns, self.pilot.model.groups
        own = (b.term for b in groups if not self._is_within(codes[b.key].levels))
        return {term.name: len(term.levels) for term in own}

    def _is_within(self, codes: Ints) -> bool:
        """Return whether each level of these codes lies in a single unit."""
        return is_nested(codes, self.units)

    @cached_property
    def _members(self) -> tuple[Ints, Ints, Floats]:
        """The rows in order of their units, where each unit starts, and its weight."""
        weights, order = self.pilot.model.rows.weights, np.argsort(self.units, kind="stable")
        if self.unit is None:
            return order, np.arange(len(order) + 1), self.pilot.model.rows.weights_or_ones
        order = order if weights is None else order.repeat(weights[order].round().astype(int))
        counts = np.bincount(self.units[order])
        return order, np.r_[0, counts.cumsum()], np.ones(len(counts))

    def _resampled(self, size: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return the pilot's rows that make up a study, and the new unit of each.

        Units are sampled systematically in order of the `balanced` columns, so their shares stay.
        """
        (order, starts, weights), model = self._members, self.pilot.model
        columns = (numbers_of(self.pilot.frame.scope.columns[name]) for name in self.balanced)
        means = [(np.bincount(self.units, x) / np.bincount(self.units)).round(9) for x in columns]
        means.sort(key=lambda each: -len(np.unique(each)))
        kept = (b for b in model.groups if b.term.name in self.kept_groups)
        groups = (model.rows.columns[b.key].levels[order[starts[:-1]]] for b in kept)
        shuffled = (rng.permutation(codes.max() + 1)[codes] for codes in groups)
        ranked = np.lexsort((rng.random(len(weights)), *shuffled, *means))
        ends = weights[ranked].cumsum()
        chosen = ranked[ends.searchsorted((rng.random() + np.arange(size)) / size * ends[-1])]
        counts = np.diff(starts)[chosen]
        units = np.arange(size).repeat(counts)
        return order[
            np.arange(len(units)) + (starts[chosen] + counts - counts.cumsum())[units]
        ], units

    def drawn(self, size: int, truth: Posterior, seed: int) -> Outline:
        """Return a study whose outcomes follow one draw of the parameters, ready to be fitted."""
        model, rng = self.pilot.model, generator(seed, "design")
        places, units = self._resampled(size, rng)

        def renewed(codes: Ints) -> Ints:
            return joint_codes([codes[places], units * self._is_within(codes)], len(places))

        rows, study = model.rows[places].weighted(None), self.pilot.frame.rows[places]
        designs, columns = dict(self.pilot.design.blocks.designs), dict(study.columns)
        offsets = dict(rows.offsets)
        for block in model.groups:
            codes, root = (
                renewed(model.rows.columns[block.key].levels),
                truth.blocks[block.key].root,
            )
            count = int(codes.max()) + 1
            effects = rng.standard_normal((count, block.term.width))[codes] @ root[..., 0].T
            for each in (each for each in model.predictors if block in each.blocks):
                added = (each.columns_of(block, rows).values * effects).sum(axis=1)
                offsets[each.parameter] = offsets.get(each.parameter, 0.0) + added
            for key, design in designs.items():
                if design.term and design.source in block.sources:
                    columns[design.source] = replace(columns[design.source], codes=codes)
                    levels = tuple(map(str, range(count)))
                    term = replace(design.term, levels=levels, structure=Independent(count))
                    designs[key] = replace(design, term=term)
        rows = replace(rows, offsets=offsets).without([block.key for block in model.groups])
        if (times := model.rows.times) and rows.times:
            # Series that follow the fitted ones are drawn without regard to those.
            study = replace(study, times=replace(rows.times, series=renewed(times.series)))
            later = renewed(times.series) + times.series.max() + 1
            rows = replace(rows, times=replace(rows.times, series=later))
        response = replace(rows.response, values=self._outcomes(rows, truth, seed))
        study = replace(study, columns=columns, response=self._censored(response, rng))
        return Outline.of(model.family, model.link, designs.values(), study)

    def _outcomes(self, rows: Rows, truth: Posterior, seed: int) -> Floats:
        model = self.pilot.model
        at = model.parameters_at(rows, truth, seed)
        require_allowed(model, at)
        if (errors := model.errors(rows, truth, seed)) is None:
            return model.family.simulate(streams_from(seed), at)[:, 0].astype(float)
        for which, noise in errors.simulate(generator(seed, "noise")):
            at.eta[which] += noise
        return np.exp(at.eta[:, 0]) if model.family.models_logs else at.eta[:, 0]

    def _censored(self, new: Response, rng: np.random.Generator) -> Response:
        """Censor new outcomes as the pilot's were, and round them to its grid if it has one."""
        pilot, y = self.pilot.model.rows.response, new.values
        if pilot.bounds is None or new.bounds is None or y is None:
            return new
        most = _limits(pilot.bounds, pilot.weights, new.bounds, rng)
        least = -_limits(-pilot.bounds[:, ::-1], pilot.weights, -new.bounds[:, ::-1], rng)
        is_high, is_low, bounds = y > most, y <= least, np.column_stack([y, y])
        rounded = None
        if pilot.rounded is not None and pilot.rounded.any():
            edges = np.unique(np.r_[-np.inf, pilot.bounds[np.isfinite(pilot.bounds)], np.inf])
            bounds = np.column_stack([edges[edges.searchsorted(y) - back] for back in (1, 0)])
            rounded = ~is_high & ~is_low & np.isfinite(bounds[:, 1])
            y = np.where(rounded, bounds[:, 1], bounds[:, 0])
        bounds[is_high] = np.column_stack([most, np.full(len(y), np.inf)])[is_high]
        bounds[is_low] = np.column_stack([np.full(len(y), -np.inf), least])[is_low]
        values = np.select([is_low, is_high], [least, most], y)
        return replace(new, values=values, bounds=bounds, rounded=rounded)


def _limits(pilot: Floats, weights: Floats | None, own: Floats, rng: np.random.Generator) -> Floats:
    """Return the value above which each of some pilot rows, with their `own` bounds, is censored.

    A censored row keeps its limit. Any other's is drawn from the Kaplan-Meier estimate of the
    limits, given that it lay beyond the row's outcome (Davison and Hinkley, 1997, section 3.5).
    """
    if not (is_cut := np.isinf(pilot[:, 1])).any():
        return np.full(len(own), np.inf)
    seen = np.where(is_cut, pilot[:, 0], pilot[:, 1])
    limits = np.unique(seen[is_cut])
    copies = np.ones(len(seen)) if weights is None else weights
    steps, shares = kaplan_meier(seen, is_cut, copies)
    beyond = shares[steps.searchsorted(limits, "right") - 1]
    reached = np.r_[1, beyond][limits.searchsorted(own[:, 1])] * rng.random(len(own))
    # No row is followed for longer than the pilot's longest.
    drawn = np.r_[limits, seen.max()][(-beyond).searchsorted(-reached)]
    return np.where(np.isinf(own[:, 1]), own[:, 0], drawn)
