"""Tests of whether draws can be relied on, by R-hat and ESS (Vehtari and others, 2021)."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.errors import counted, quoted
from credibly.model import Model, Posterior
from credibly.stats.convergence import diagnose

MAX_RHAT = 1.01
MIN_ESS = 400
# The screen of latent effects cuts each chain into this many batches. Of the effects that it gives
# less than `_SCREEN_MARGIN` times the ESS that is required, the worst few get the full test.
_BATCHES, _SCREEN_MARGIN, _MOST_SUSPECTS = 8, 3, 4


@dataclass(frozen=True)
class Diagnosis:
    """The worst R-hat and the least bulk or tail ESS, each with the name of its parameter."""

    rhat: tuple[float, str]
    ess: tuple[float, str]
    divergences: int

    @classmethod
    def of(
        cls, model: Model, posterior: Posterior, chains: int, divergences: int = 0
    ) -> "Diagnosis":
        """Diagnose the summary's parameters, and any latent effect that is worse than chance."""
        names = list(model.layout.names)
        rhat, ess = _rhat_and_ess(model.layout.reported(posterior), chains)
        count = sum(block.term.size for block in model.latent)
        for block in model.latent:
            effects = posterior.blocks[block.key].effects.reshape(-1, posterior.size)
            if len(places := _suspects(effects, chains)):
                most, least = limits_for_effects(count, chains)
                own_rhat, own_ess = _rhat_and_ess(effects[places], chains)
                names += map(block.effect_name, places)
                rhat = np.r_[rhat, np.where(own_rhat > most, own_rhat, 0)]
                ess = np.r_[ess, np.where(own_ess < least, own_ess, np.inf)]
        worst, slowest = int(rhat.argmax()), int(ess.argmin())
        return cls((rhat[worst], names[worst]), (ess[slowest], names[slowest]), divergences)

    @property
    def mixes(self) -> bool:
        """Whether R-hat and ESS are both within their limits."""
        return self.rhat[0] <= MAX_RHAT and self.ess[0] >= MIN_ESS

    @property
    def trouble(self) -> str | None:
        """The warning for a fit that cannot be relied on, or None."""
        faults = []
        if self.divergences:
            faults.append(f"the sampler had {counted(self.divergences, 'divergence')}")
        if self.rhat[0] > MAX_RHAT:
            faults.append(
                f"the chains disagree on {quoted(self.rhat[1])} (rhat {self.rhat[0]:.3f})"
            )
        if self.ess[0] < MIN_ESS:
            faults.append(f"{quoted(self.ess[1])} has only {self.ess[0]:.0f} effective draws")
        if not faults:
            return None
        return (
            f"Do not rely on this fit: {', and '.join(faults)}, even after longer runs. The data "
            "may say too little about some parameter. Try a simpler model or narrower priors."
        )


def limits_for_effects(count: int, chains: int) -> tuple[float, float]:
    """Return the largest R-hat and the least ESS that the worst of `count` effects may have.

    They are about what the worst would show by chance if each effect just met the limits for one
    parameter. R-hat² - 1 is then nearly a multiple of a chi-square, whose median maximum comes
    from the approximation of Wilson and Hilferty (1931). The log of an estimated ESS is about half
    as noisy as the log of that.
    """
    variance = 2 / (9 * (2 * chains - 1))
    z = NormalDist().inv_cdf(0.5 ** (1 / count))
    allowance = max((1 - variance + z * variance**0.5) ** 3, 1)
    return (1 + (MAX_RHAT**2 - 1) * allowance) ** 0.5, MIN_ESS / allowance**0.5


def _rhat_and_ess(draws: Floats, chains: int) -> tuple[Floats, Floats]:
    """Return each row's R-hat and lesser ESS. A row that never moved counts as the worst."""
    rhat, bulk, tail = diagnose(draws.reshape(len(draws), chains, -1))
    return np.nan_to_num(rhat, nan=np.inf), np.nan_to_num(np.minimum(bulk, tail))


@np.errstate(all="ignore")
def _suspects(effects: Floats, chains: int) -> Ints:
    """Return the rows of effects x draws whose location or spread seems to mix worst.

    The method of batch means gives each an ESS for its mean, and one for its variance, in a single
    pass with no sorting. Chains that disagree lower those too, since batches of all are compared.
    """
    batches = min(_BATCHES, effects.shape[1] // chains // 2) or 1
    length = effects.shape[1] // chains // batches
    means, squares = np.empty((2, len(effects), chains, batches))
    for rows in row_blocks(len(effects), effects.shape[1]):
        cut = effects[rows].reshape(*means[rows].shape[:2], -1)[:, :, : batches * length]
        cut = cut.reshape(*means[rows].shape, length)
        means[rows], squares[rows] = cut @ np.ones(length) / length, np.vecdot(cut, cut) / length
    within, between = squares - means**2, means.var(axis=(1, 2), ddof=1)
    total = between + within.mean(axis=(1, 2))
    # Each is the number of batches over an ESS. The log of a normal's variance has variance 2 / n.
    slowness = np.array([between / total, np.log(within).var(axis=(1, 2), ddof=1) / 2])
    # A constraint can hold an effect at 0.
    slowness = np.where(squares.any(axis=(1, 2)), np.nan_to_num(slowness, nan=np.inf), 0)
    worst = np.argsort(-slowness)[:, :_MOST_SUSPECTS]
    ess = chains * batches / np.take_along_axis(slowness, worst, axis=1)
    return np.unique(worst[ess < _SCREEN_MARGIN * MIN_ESS])
