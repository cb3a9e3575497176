"""A fitted row's distribution given the other rows, with its own groups' effects unknown.

A row can move a small group's effects far, which defeats importance sampling, often with no sign
in Pareto k. Once they are integrated out, what remains of the posterior hardly depends on one row.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.families import ParameterValues, Streams
from credibly.families.censoring import log_lik
from credibly.model import Errors, Model, Posterior, Predictor
from credibly.predict.clusters import Clusters, Grouping
from credibly.predict.normal_effects import NormalEffects, along, squared_length
from credibly.predict.predictions import FamilyDistribution
from credibly.predict.quadrature import Etas, Varying, integrate
from credibly.rows import MEAN
from credibly.seeds import streams_from


@dataclass(frozen=True, eq=False)
class _Integrated(FamilyDistribution):
    """The family at a draw of the effects, but with the density of y averaged over them."""

    observed_log_density: Floats

    def log_density(self, y: Floats) -> Floats:
        return self.observed_log_density


class OwnGroups:
    """The `GroupIntegrals` of a model with group terms."""

    def __init__(self, model: Model, posterior: Posterior, seed: int) -> None:
        self.model, self.posterior, self.seed = model, posterior, seed

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping(self.model)

    @cached_property
    def in_small_group(self) -> Bools:
        return self._grouping.in_small_group

    def clusters(self, others: Ints) -> list[Clusters]:
        grouping, draws = self._grouping, self.posterior.size
        return [*grouping.of_small_groups(draws), *grouping.of_rows(others, draws)]

    def integrated(self, clusters: Clusters, effort: int = 1) -> FamilyDistribution:
        """Integrate the clusters' effects out: in closed form if normal, else by quadrature."""
        model, first = self.model, int(clusters.rows[0])
        values = model.parameters_at(
            model.rows[clusters.members.ravel()], self.posterior, self.seed
        )
        streams = streams_from(self.seed, slice(first, first))

        def own_streams(purpose: str) -> np.random.Generator:
            return streams(f"integrated {purpose}")

        if self.has_closed_form(clusters):
            return FamilyDistribution(model.family, self._normal(clusters, values), own_streams)
        # A node may lie where the family has no density.
        with np.errstate(all="ignore"):
            return self._by_quadrature(clusters, values, own_streams, effort)

    def has_closed_form(self, clusters: Clusters) -> bool:
        model = self.model
        is_normal = model.has_normal_noise and not model.has_censoring
        return is_normal and self._moved_by(clusters) == [model.mean]

    def _moved_by(self, clusters: Clusters) -> list[Predictor]:
        keys = {self.model.integrable[term].key for term in clusters.terms}
        return [each for each in self.model.predictors if keys & {b.key for b in each.blocks}]

    def _normal(self, clusters: Clusters, values: ParameterValues) -> ParameterValues:
        """Return each row's normal law given the others, with the random effects integrated out.

        Errors of precision Q have Q - QZ(I + Z'QZ)⁻¹Z'Q once effects Zu are added to them.

        A row's distribution given the others follows from its line of that matrix.
        """
        model, members, scored = self.model, clusters.members, slice(clusters.scored)
        shape = *members.shape, self.posterior.size
        y = model.family.working(model.rows.observed[members])[:, :, None]
        loadings, drawn = self._effects(clusters, model.mean, members)
        errors, fresh = y - values.eta.reshape(shape) + drawn, loadings
        if self._errors:
            neighbours, sd = self._errors.given_others(members.ravel())
            for rows, share in neighbours:
                theirs, drawn = self._effects(clusters, model.mean, rows.reshape(members.shape))
                errors -= share.reshape(shape) * (
                    self._errors.residuals(rows).reshape(shape) + drawn
                )
                fresh = fresh - share.reshape(shape)[:, :, None] * theirs
        else:
            sd = values["sigma"]
        precision = (sd**-2).reshape(shape if sd.ndim == 2 else (1, 1, -1))
        weighted, pull = precision[:, :, None] * fresh, precision * errors
        counted = loadings
        if model.rows.weights is not None:
            counted = loadings * model.rows.weights[members][:, :, None, None]
        effects = NormalEffects(counted, weighted, pull)
        own, precision = effects.whitened(weighted[:, scored]), precision[:, scored]
        left = np.maximum(precision - squared_length(own), precision * np.finfo(float).eps)
        mean = y[:, scored] - (pull[:, scored] - along(own, effects.mean)) / left
        sigma = 1 / np.sqrt(left.reshape(-1, shape[2]))
        return ParameterValues(mean.reshape(sigma.shape), values.link, {"sigma": sigma})

    def _by_quadrature(
        self, clusters: Clusters, values: ParameterValues, streams: Streams, effort: int
    ) -> FamilyDistribution:
        model, members, draws = self.model, clusters.members, self.posterior.size
        rows, shape = model.rows[members.ravel()], (*members.shape, draws)
        varying = {}
        for each in self._moved_by(clusters):
            loadings, drawn = self._effects(clusters, each, members)
            eta = values.eta if each is model.mean else each.eta(rows, self.posterior, self.seed)
            varying[each.parameter] = Varying(eta.reshape(shape) - drawn, loadings, drawn)

        def at(given: ParameterValues, etas: Etas) -> ParameterValues:
            flat = {name: eta.reshape(-1, draws) for name, eta in etas.items()}
            eta = flat.pop(MEAN, given.eta)
            others = {name: model.predictor(name).link.mean(x) for name, x in flat.items()}
            return replace(given, eta=eta, others={**given.others, **others})

        def log_density(etas: Etas) -> Floats:
            return log_lik(model.family, rows.observed[:, None], at(values, etas)).reshape(shape)

        copies = rows.weights_or_ones
        density, etas = integrate(
            log_density,
            varying,
            copies.reshape(*members.shape, 1),
            clusters.scored,
            streams("nodes"),
            effort,
        )
        scored = values.of_rows(np.arange(len(rows)) % members.shape[1] < clusters.scored)
        return _Integrated(model.family, at(scored, etas), streams, density.reshape(-1, draws))

    def _effects(
        self, clusters: Clusters, predictor: Predictor, rows: Ints
    ) -> tuple[Floats, Floats]:
        """Return the non-centred effects' loadings on clusters x rows, and what the draws add."""
        loadings, drawn = [], []
        for term, levels in zip(clusters.terms, clusters.levels.T, strict=True):
            if (block := self.model.integrable[term]) not in predictor.blocks:
                size = block.term.width, self.posterior.size
                loadings.append(np.zeros((*rows.shape, *size)))
                continue
            columns, draws = self.model.rows.columns[block.key], self.posterior.blocks[block.key]
            own = block.columns_for(predictor.parameter, columns[rows.ravel()])
            is_own = own.levels.reshape(rows.shape) == levels[:, None]
            z, effects = (
                own.values.reshape(*rows.shape, -1) * is_own[..., None],
                draws.effects[levels],
            )
            loadings.append(np.einsum("cri,ijs->crjs", z, draws.root))
            if block.key in self._given_others:
                means, variances = self._given_others[block.key]
                loadings[-1] *= np.sqrt(variances[levels])[:, None, None]
                effects -= means[levels]
            drawn.append(np.einsum("cri,cis->crs", z, effects))
        return np.concatenate(loadings, axis=2), sum(drawn[1:], drawn[0])

    @cached_property
    def _given_others(self) -> dict[str, tuple[Floats, Floats]]:
        """The mean and variance of each related level given its term's other levels, by key."""
        related = [(b, self.posterior.blocks[b.key]) for b in self.model.integrable]
        return {
            block.key: block.term.structure.given_others(own.effects, *block.hyperparameters(own))
            for block, own in related
            if not block.is_exchangeable
        }

    @cached_property
    def _errors(self) -> Errors | None:
        return self.model.errors(self.model.rows, self.posterior, self.seed)
