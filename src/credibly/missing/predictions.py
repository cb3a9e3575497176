"""What an imputed fit says of the rows of its own table.

Each draw goes with its own completed table. But those values were drawn knowing the outcome, so a
row that is scored gets others, from the predictors' laws alone.

If all the fresh values miss a very sharp likelihood, `loo` and `kfold` score the row as if one had
met its own drawn value. `loo` takes an incomplete row's influence on the parameters to be that of
the completed row, and leaves a group's own value to the importance weights.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats, Ints, log_mean_exp, row_blocks
from credibly.families import ParameterValues, Streams
from credibly.formula import Frame
from credibly.formula.nodes import names_in
from credibly.missing.imputations import Imputations
from credibly.missing.replay import Replay
from credibly.model import Model, Posterior, Predictor
from credibly.predict.clusters import Clusters
from credibly.predict.model_predictions import ModelPredictions
from credibly.predict.point_model import PointModel
from credibly.predict.predictions import FamilyDistribution, GroupIntegrals, RowDistribution
from credibly.rows import MEAN, Rows
from credibly.seeds import generator, streams_from

# Among the offsets, where it follows any slicing of the rows: each one's place in the fit's frame.
_PLACE = " place"
# The number of fresh values that a scored row gets in each table.
_NODES = 16
# Work on a block of rows is repeated for every table, so blocks are this many times the usual size.
_LARGER = 12
_CAVEAT = "A row that lacks a predictor is scored by the values that its other predictors allow."
_OUTCOME_CAVEAT = (
    "A row whose outcome was imputed adds nothing to the elpd, and for the other scores has the "
    "first table's outcome."
)


class _Tables:
    """The incomplete rows in every completed table, and the draws that go with each."""

    def __init__(self, imputations: Imputations, model: Model) -> None:
        self.imputations, self.model = imputations, model
        none = np.zeros(len(imputations.frame.rows), bool)
        self.is_incomplete = np.any([none, *imputations.gaps.values()], axis=0)
        self.places = np.cumsum(self.is_incomplete) - 1
        self._parts: tuple[Posterior, list[tuple[int, Ints, Posterior]]] | None = None

    @cached_property
    def rows(self) -> list[Rows]:
        own, rows = self.imputations, np.flatnonzero(self.is_incomplete)
        replay = Replay.of(own.design, own.frame, rows)
        return [self.model.converted(replay.at(own.values(m, rows))) for m in range(own.count)]

    def parts(self, posterior: Posterior) -> list[tuple[int, Ints, Posterior]]:
        """Return each table's number, the positions of its draws, and those draws."""
        if (known := self._parts) is None or known[0] is not posterior:
            known = self._parts = posterior, list(posterior.by_table())
        return known[1]


@dataclass(frozen=True, eq=False)
class _ByTable(Predictor):
    """A predictor that gives each draw the rows of its own table."""

    tables: _Tables | None = None

    def eta(self, rows: Rows, posterior: Posterior, seed: int) -> Floats:
        eta, tables = super().eta(rows, posterior, seed), self.tables
        if tables is None or posterior.tables is None or _PLACE not in rows.offsets:
            return eta
        places = rows.offsets[_PLACE].astype(np.intp)
        if not len(at := np.flatnonzero(tables.is_incomplete[places])):
            return eta
        own, places = np.empty((len(at), posterior.size)), tables.places[places[at]]
        # An offset with a value for each draw holds new groups' effects, beside any of the table's.
        first = tables.rows[0][places].offsets
        effects = {
            name: offset[at] - (first[name][:, None] if name in first else 0)
            for name, offset in rows.offsets.items()
            if offset.ndim > 1
        }
        for table, draws, part in tables.parts(posterior):
            completed = tables.rows[table][places].without(rows.left_out)
            offsets = dict(completed.offsets)
            for name, values in effects.items():
                offsets[name] = values[:, draws] + np.reshape(offsets.get(name, 0.0), (-1, 1))
            own[:, draws] = super().eta(replace(completed, offsets=offsets), part, seed)
        eta[at] = own
        return eta


def _placed(rows: Rows, places: Ints) -> Rows:
    return replace(rows, offsets={**rows.offsets, _PLACE: 1.0 * places})


def by_table(imputations: Imputations, model: Model) -> Model:
    """Return the model whose fitted rows are, in each draw, those of the draw's own table."""
    tables = _Tables(imputations, model)
    own = {
        each.parameter: _ByTable(
            **{f.name: getattr(each, f.name) for f in fields(each)}, tables=tables
        )
        for each in model.own_predictors
    }
    predictors = tuple(own.get(each.parameter, each) for each in model.predictors)
    rows = _placed(model.rows, np.flatnonzero(imputations.weights))
    return replace(model, predictors=predictors, rows=rows)


@dataclass(frozen=True, eq=False)
class _Marginal(FamilyDistribution):
    """The family at fresh values of the missing predictors, with the density averaged over them."""

    observed_log_density: Floats

    def log_density(self, y: Floats) -> Floats:
        return self.observed_log_density


class ImputedPredictions(ModelPredictions):
    """What a posterior says of some rows of an imputed fit's own table.

    If it `is_blind`, no row's outcome reaches its own distribution through its missing predictors.
    """

    def __init__(
        self,
        model: Model,
        posterior: Posterior,
        chains: int,
        frame: Frame,
        seed: int,
        *,
        imputations: Imputations,
        is_blind: bool,
        **options: Any,
    ) -> None:
        places = np.flatnonzero(frame.used[imputations.frame.used])
        placed, own = replace(frame, rows=_placed(frame.rows, places)), by_table(imputations, model)
        super().__init__(own, posterior, chains, placed, seed, **options)
        self.imputations, self.places = imputations, places
        self.is_blind, self.plain = is_blind, model
        self.has_slow_refits = bool(model.latent or model.correlation or model.mean.curve)
        self.tables, self.condensed = _Tables(imputations, model), None
        caveats = [
            _CAVEAT * bool(imputations.gaps),
            _OUTCOME_CAVEAT * bool(imputations.lacks_outcome.any()),
        ]
        self.caveat = " ".join(filter(None, [self.caveat, *caveats]))
        slopes = {n for g in frame.formula.groups for node in g.variables for n in names_in(node)}
        if self.own_groups is not None:
            # The integrals take a group term's columns to be the same in every draw.
            has_fixed_columns = slopes.isdisjoint(imputations.gaps)
            self.own_groups = _BlindGroups(self.own_groups, self) if has_fixed_columns else None

    @classmethod
    def held_out(
        cls,
        imputations: Imputations,
        scored: Ints,
        model: Model,
        posterior: Posterior,
        chains: int,
        seed: int,
    ) -> "ImputedPredictions":
        """Return the predictions of a refit for the `scored` rows, which it left out."""
        frame = imputations.frame.only(scored)
        return cls(
            model,
            posterior,
            chains,
            frame,
            seed,
            imputations=imputations,
            is_blind=True,
            is_fitted=False,
        )

    @property
    def rows_are_linked(self) -> bool:
        return bool(self.plain.groups or self.plain.correlation)

    @property
    def spans(self) -> list[slice]:
        return list(row_blocks(len(self.rows), -(-self.draws // _LARGER)))

    def distributions(self, span: slice) -> Iterator[tuple[slice, FamilyDistribution]]:
        yield span, self._given_the_rest(span, streams_from(self.seed, span))

    def _given_the_rest(self, rows: slice | Ints, streams: Streams) -> FamilyDistribution:
        return self.blinded(super()._given_the_rest(rows, streams), rows)

    def given_earlier(self, span: slice) -> FamilyDistribution:
        return self.blinded(super().given_earlier(span), span)

    def _by_itself(self, block: slice) -> FamilyDistribution:
        return self.blinded(super()._by_itself(block), block)

    def at_a_point(self) -> PointModel:
        """Return the model for the first table alone, which is a draw of the complete data."""
        first = next(self.posterior.by_table())[2]
        frame = self.imputations.frame
        return ModelPredictions(self.plain, first, 1, frame, self.seed, is_fitted=True).at_a_point()

    def blinded(self, each: FamilyDistribution, rows: slice | Ints) -> FamilyDistribution:
        """Return some rows' distribution with their missing predictors integrated out.

        The density's level is an average over fresh values. If they all miss a sharp likelihood,
        it is what a single hit would give, which the row's own drawn value tells. From draw to draw
        it varies as the completed row's does, which is what leaving the row out has to undo.
        """
        places, y = self.places[rows], self.rows.observed[rows]
        unseen = self.imputations.lacks_outcome[places]
        if not self.is_blind or not (self.tables.is_incomplete[places] | unseen).any():
            return each
        values, density = each.parameters, each.log_density(y).copy()
        drawn = [gaps[places] for gaps in self._to_draw.values()]
        if len(at := np.flatnonzero(np.any([np.zeros(len(y), bool), *drawn], axis=0))):
            values, nodes = self._at_fresh_values(values, at, places[at])
            fresh = FamilyDistribution(each.family, values.of_rows(at), each.streams)
            floor = log_mean_exp(density[at])[:, None] - np.log(nodes)
            level = np.maximum(log_mean_exp(fresh.log_density(y[at]))[:, None], floor)
            density[at] = level + self._variation(density[at])
        if unseen.any():
            # Its probability is 1 on the scale of the outcome's own column, on which models meet.
            slope = self.outcome.log_jacobian
            density[unseen] = 0 if slope is None else -slope[rows][unseen, None]
        return _Marginal(each.family, values, each.streams, density)

    @cached_property
    def _to_draw(self) -> dict[str, Bools]:
        """The gaps that get fresh values. A group's value stays if rows that are fitted tell it."""
        own, result = self.imputations, {}
        for column in own.laws[0].incomplete if own.gaps else ():
            sizes = np.bincount(column.units)
            out = 1 if self.fitted_by else np.bincount(column.units[self.places], None, len(sizes))
            result[column.name] = (own.gaps[column.name][column.first] & (sizes == out))[
                column.units
            ]
        return result

    def _variation(self, density: Floats) -> Floats:
        """Return how some log densities vary within the tables, with a mean density of 1.

        Every table gets the spread of the average one. Their differences are owed to the drawn
        values, and would pass for the heavy tail of an influential row.
        """
        change, spread = np.empty_like(density), np.zeros((len(density), 1))
        for _, draws, _ in self.tables.parts(self.posterior):
            own = np.maximum(density[:, draws], -1e100)
            own -= own.mean(axis=1, keepdims=True)
            squares = (own**2).mean(axis=1, keepdims=True)
            change[:, draws] = own / np.sqrt(np.where(squares > 0, squares, 1))
            spread += squares * len(draws) / self.draws
        change *= np.sqrt(spread)
        return change - log_mean_exp(change)[:, None]

    def with_fresh_values(self, tables: Iterable[int], nodes: int) -> tuple[Ints, list[Rows]]:
        """Return each row's count of copies, and for each table those copies, in the rows' order.

        A row that lacks a predictor has `nodes` copies, each with values drawn without its outcome.
        """
        own, rng = self.imputations, generator(self.seed, "fresh values")
        drawn = [gaps[self.places] for gaps in self._to_draw.values()]
        counts = np.where(np.any([np.zeros(len(self.places), bool), *drawn], axis=0), nodes, 1)
        replay = Replay.of(own.design, own.frame, copies := self.places.repeat(counts))
        return counts, [self._afresh(replay, copies, table, rng, 0) for table in tables]

    def _afresh(
        self, replay: Replay, places: Ints, table: int, rng: np.random.Generator, kept: int
    ) -> Rows:
        """Return some rows of a table, with fresh values in all but the first `kept`."""
        drawn = self.imputations.values(table, places)
        fresh = {name: column.copy() for name, column in drawn.items()}
        if self._to_draw:
            (covariates, laws), later = (
                self.imputations.laws,
                {n: c[kept:] for n, c in fresh.items()},
            )
            covariates.blind(places[kept:], later, self._to_draw, laws[table], rng)
        return self.plain.converted(replay.where_defined(fresh, drawn)[0])

    def _at_fresh_values(
        self, values: ParameterValues, at: Ints, places: Ints
    ) -> tuple[ParameterValues, int]:
        """Move the parameters of the rows `at` some positions as fresh predictors would.

        Return them, and the number of fresh values that each row got.
        """
        own, model, parts = self.imputations, self.plain, self.tables.parts(self.posterior)
        nodes = min(_NODES, max(len(draws) for _, draws, _ in parts))
        # The first copy of the rows keeps its table's values.
        copies = np.tile(places, 1 + nodes)
        replay, rng = (
            Replay.of(own.design, own.frame, copies),
            generator(self.seed, f"fresh {places[0]}"),
        )
        moved = [each for each in model.own_predictors if each.blocks]
        moves = np.empty((len(moved), len(at), self.draws))
        for table, draws, part in parts:
            rows = self._afresh(replay, copies, table, rng, len(at))
            every = np.arange(len(draws))
            for move, predictor in zip(moves, moved, strict=True):
                eta = predictor.eta(rows, part, self.seed).reshape(1 + nodes, len(at), -1)
                move[:, draws] = eta[1 + every % nodes, :, every].T - eta[0]
        eta, others = values.eta.copy(), dict(values.others)
        for move, predictor in zip(np.nan_to_num(moves), moved, strict=True):
            if (name := predictor.parameter) == MEAN:
                eta[at] += move
            elif move.any():
                others[name] = np.array(np.broadcast_to(others[name], eta.shape))
                others[name][at] = predictor.link.mean(
                    predictor.link.forward(others[name][at]) + move
                )
        return replace(values, eta=eta, others=others), nodes * len(parts)


@dataclass(frozen=True, eq=False)
class _BlindGroups:
    """The `GroupIntegrals` of an imputed fit."""

    groups: GroupIntegrals
    predictions: ImputedPredictions

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["groups"], name) if vars(self) else super().__getattribute__(name)

    def integrated(self, clusters: Clusters, effort: int = 1) -> RowDistribution:
        each = self.groups.integrated(clusters, effort)
        assert isinstance(each, FamilyDistribution)
        return self.predictions.blinded(each, clusters.rows)
