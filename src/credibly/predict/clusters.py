"""Which group effects are integrated out for which rows, in batches of one shape."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Bools, Ints, row_blocks
from credibly.model import Model

# From this many rows, leave-one-out takes its shortcuts.
LARGE_TABLE = 1000
# A row's Pareto k is about its leverage, which in a larger group averages under a tenth.
SMALL_GROUP = 10
# Bounds on the time and memory of one integral.
_MOST_EFFECTS = 24
_MOST_ROWS = 200


@dataclass(frozen=True, eq=False)
class Clusters:
    """Sets of levels whose effects are integrated out together, all of one shape.

    `levels` is clusters x levels, each column of the group term in `terms`. `members` is clusters x
    the rows that they act on, of which the first `scored` are each left out in turn.
    """

    terms: tuple[int, ...]
    levels: Ints
    members: Ints
    scored: int

    @property
    def rows(self) -> Ints:
        return self.members[:, : self.scored].ravel()

    def holding(self, is_wanted: Bools, draws: int) -> Iterator[tuple[Ints, "Clusters"]]:
        """Yield batches of the clusters that score a wanted row, each with its places in `rows`."""
        chosen = np.flatnonzero(is_wanted.reshape(-1, self.scored).any(axis=1))
        for block in row_blocks(len(chosen), self.members.shape[1] * len(self.terms) * draws):
            part = chosen[block]
            places = (self.scored * part[:, None] + np.arange(self.scored)).ravel()
            yield places, Clusters(self.terms, self.levels[part], self.members[part], self.scored)


class Grouping:
    """The levels of all a model's group terms, numbered in one sequence."""

    def __init__(self, model: Model) -> None:
        rows, blocks = model.rows, model.integrable
        counts = [len(block.term.levels) for block in blocks]
        self.first = np.cumsum([0, *counts])
        self.term = np.repeat(np.arange(len(blocks)), counts)
        self.effects = np.array([block.term.width for block in blocks])[self.term]
        self.is_related = np.array([not block.is_exchangeable for block in blocks])[self.term]
        # Rows x terms.
        self.own = np.column_stack([rows.columns[b.key].levels for b in blocks]) + self.first[:-1]
        self.sizes = np.bincount(self.own.ravel(), minlength=len(self.term))
        self.by_level = np.argsort(self.own.ravel(), kind="stable") // len(blocks)
        self.ends = self.sizes.cumsum()
        weights = None if rows.weights is None else rows.weights.repeat(len(blocks))
        copies = np.bincount(self.own.ravel(), weights, len(self.term))
        # In a large table, one normal term's closed form costs less than the plain weights would.
        is_cheap = len(blocks) == 1 and model.is_linear_normal and len(rows) >= LARGE_TABLE
        self.is_small = copies <= np.maximum(SMALL_GROUP * self.effects, _MOST_ROWS * is_cheap)

    @property
    def in_small_group(self) -> Bools:
        return np.any(self.is_small[self.own], axis=1)

    def of_small_groups(self, draws: int) -> list[Clusters]:
        """Return the clusters of small groups. Those that share rows, as if nested, form one.

        Where crossing links too many of them, each row has its own groups integrated out.
        """
        if self.own.shape[1] == 1:
            return list(self._each_alone(draws))
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        count, is_small = len(self.own), self.is_small[self.own]
        links = np.nonzero(is_small)[0], count + self.own[is_small]
        graph = coo_array((np.ones(len(links[0])), links), shape=(count + len(self.term),) * 2)
        parts, part = connected_components(graph, directed=False)
        is_whole = np.bincount(part[count:], self.effects, parts)[part[:count]] <= _MOST_EFFECTS
        # Related levels are not independent given the rest, so a cluster has one of each term.
        pairs = np.c_[part[count:], self.term][self.is_related]
        kinds, repeats = np.unique(pairs, axis=0, return_counts=True)
        is_whole &= ~np.isin(part[:count], kinds[repeats > 1, 0])
        whole = np.flatnonzero(self.in_small_group & is_whole)
        crossed = np.flatnonzero(self.in_small_group & ~is_whole)
        sets = [*_split(whole, part[whole]), *self._alike(crossed, self.is_small)]
        return self._batches(sets, self.is_small, draws)

    def _each_alone(self, draws: int) -> Iterator[Clusters]:
        """Yield each small group of a model's only term as a cluster, since none share a row."""
        for size in np.unique(self.sizes[self.is_small & (self.sizes > 0)]).tolist():
            levels = np.flatnonzero(self.is_small & (self.sizes == size))[:, None]
            members = self.by_level[self.ends[levels] - size + np.arange(size)]
            order = members[:, 0].argsort()
            for block in row_blocks(len(order), size * draws):
                yield Clusters((0,), levels[order[block]], members[order[block]], size)

    def of_rows(self, rows: Ints, draws: int) -> list[Clusters]:
        """Return clusters for rows in larger groups. A row in very large groups gets none."""
        is_chosen = self.sizes <= _MOST_ROWS
        rows = rows[is_chosen[self.own[rows]].any(axis=1)]
        return self._batches(self._alike(rows, is_chosen), is_chosen, draws)

    def _alike(self, rows: Ints, is_chosen: Bools) -> Iterator[Ints]:
        """Return the rows, in sets that have the same chosen levels."""
        levels = np.where(is_chosen[self.own[rows]], self.own[rows], -1)
        return _split(rows, np.unique(levels, axis=0, return_inverse=True)[1].ravel())

    def _batches(self, sets: Iterable[Ints], is_chosen: Bools, draws: int) -> list[Clusters]:
        shapes = defaultdict(list)
        for scored in sets:
            levels = sorted(k for k in set(self.own[scored].ravel().tolist()) if is_chosen[k])
            reached = (self.by_level[self.ends[k] - self.sizes[k] : self.ends[k]] for k in levels)
            members = list(dict.fromkeys(np.concatenate([scored, *reached]).tolist()))
            shape = tuple(self.term[levels].tolist()), len(members), len(scored)
            shapes[shape].append((levels, members))
        batches = []
        for (terms, size, count), found in shapes.items():
            codes, rows = map(np.array, zip(*found, strict=True))
            codes -= self.first[list(terms)]
            blocks = row_blocks(len(found), size * len(terms) * draws)
            batches += [Clusters(terms, codes[block], rows[block], count) for block in blocks]
        return batches


def _split(rows: Ints, labels: Ints) -> Iterator[Ints]:
    order = np.argsort(labels, kind="stable")
    if len(rows):
        yield from np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1)
