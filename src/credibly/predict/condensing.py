"""A posterior in fewer draws, chosen at random or matched to the moments of all.

Leave-one-out scores a large table from these draws first. A row is scored again from every draw if
under 80% of them stay effective, or its Pareto k is over 0.5. So is the whole table, if a trial on
up to 400 rows shows a bias in the total elpd of over 0.3 plus two standard errors. Held-out rows
and unreliable fits always use every draw.
"""

from dataclasses import replace

import numpy as np

from credibly.arrays import Ints, row_blocks
from credibly.model import BlockDraws, Model, PlainBlock, Posterior
from credibly.predict.predictions import Predictions
from credibly.seeds import generator
from credibly.stats.matching import matched_jointly, matched_singly
from credibly.threads import one_blas_thread

_FEWEST_DRAWS = 250
_DRAWS_PER_PARAMETER = 4
# Matching does less for group effects, so they get as many draws as these rows x draws allow.
_CELLS_WITH_GROUPS = 2_500_000
# Some rows will need all the draws after all, so a smaller saving is none.
_LEAST_SAVING = 3
# So few effects are each well measured only in a sum with the intercept, or with one another.
_MOST_JOINT_EFFECTS = 40
_PROBED_ROWS = 400
# A row whose log-likelihood varies more than this is scored from all the draws anyway.
_MOST_VARIANCE = 0.25
_HARMLESS_ELPD = 0.3


@one_blas_thread()
def condensed(model: Model, posterior: Posterior) -> Posterior | None:
    """Return evenly spaced draws with the moments of all, or None if too many are needed."""
    if model.integrable != model.exchangeable:
        return None  # A level's law given its relatives would magnify what matching moves.
    if model.mean.curve:
        return None  # Matching moments would move draws off a bent ridge.
    blocks, size = posterior.blocks, posterior.size
    draws, most_joint = _FEWEST_DRAWS, _MOST_JOINT_EFFECTS
    if model.groups:
        draws = max(draws, min(_CELLS_WITH_GROUPS // len(model.rows), size // _LEAST_SAVING))
        count = sum(part.size for block in blocks.values() for part in vars(block).values()) // size
        if draws > _FEWEST_DRAWS and _LEAST_SAVING * _DRAWS_PER_PARAMETER * count <= size:
            most_joint = count
    joint = {
        (key, name): part.reshape(-1, size)
        for key, block in blocks.items()
        for name, part in vars(block).items()
        if name != "effects" or part.size <= most_joint * size
    }
    ends = np.cumsum([len(part) for part in joint.values()])
    draws = max(draws, _DRAWS_PER_PARAMETER * int(ends[-1]))
    if _LEAST_SAVING * draws > size:
        return None
    kept = np.arange(draws) * size // draws
    plain = {block.key for block in model.layout.blocks if isinstance(block, PlainBlock)}
    is_free = np.repeat(
        [key in plain or name == "effects" for key, name in joint], np.diff(ends, prepend=0)
    )
    parts = np.split(matched_jointly(np.vstack([*joint.values()]), kept, is_free), ends[:-1])
    matched, few = dict(zip(joint, parts, strict=True)), {}
    for key, block in blocks.items():
        if (key, "effects") not in matched:
            matched[key, "effects"] = matched_singly(block.effects.reshape(-1, size), kept)
        few[key] = BlockDraws(
            *(matched[key, name].reshape(*x.shape[:-1], draws) for name, x in vars(block).items())
        )
    return replace(posterior, blocks=few)


@one_blas_thread()
@np.errstate(all="ignore")
def is_faithful(model: Model, few: Predictions, every: Predictions) -> bool:
    """Return whether a sample of rows shows no bias in the total elpd.

    Matching moves each parameter a little. That blurs a sum which is known far better than its
    parts, as are those of nested or crossed effects with many rows.
    """
    y, copies = every.outcome.values, every.outcome.weights
    # Even steps could fall in with the table's order.
    count = min(_PROBED_ROWS, len(y) // 10)
    rows = np.sort(np.random.default_rng(0).choice(len(y), count, replace=False))
    errors = np.empty(len(rows))
    for block in row_blocks(len(rows), every.draws):
        ours, theirs = (p.of_rows(rows[block]).log_density(y[rows[block]]) for p in (few, every))
        found, wanted = ours.var(axis=1), theirs.var(axis=1)
        # To second order, a row's elpd is the mean of its log-likelihood less half the variance.
        error = ours.mean(axis=1) - theirs.mean(axis=1) - (found - wanted) / 2
        errors[block] = np.where(found + wanted < 2 * _MOST_VARIANCE, error, 0)
    if few.own_groups is not None and sum(not b.term.is_basis for b in model.latent) == 1:
        # These rows' only effects are integrated out, so their draws are not used.
        errors[few.own_groups.in_small_group[rows]] = 0
    errors *= len(y) * (1 if copies is None else copies[rows])
    return bool(abs(errors.mean()) < _HARMLESS_ELPD + 2 * errors.std() / np.sqrt(len(rows)))


def thinned(posterior: Posterior, draws: int, seed: int) -> Posterior:
    """Return a random choice of the draws, as one chain."""
    return posterior.take(random_draws(posterior, draws, seed))


def random_draws(posterior: Posterior, draws: int, seed: int) -> Ints:
    """Return the positions of a random choice of the draws."""
    return generator(seed, "thinning").permutation(posterior.size)[:draws]
