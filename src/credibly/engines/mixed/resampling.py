"""A kernel for very few coordinates: iterated sampling importance resampling.

A chain moves to one of several proposals, or stays, in proportion to their importance weights
(Andrieu, Doucet and Holenstein, 2010). One evaluation serves all the proposals of all the chains.
"""

import numpy as np

from credibly.arrays import Floats
from credibly.engines.mixed.conditional import FullConditional
from credibly.engines.mixed.hamiltonian import shrunk_covariance
from credibly.engines.newton import Mode
from credibly.engines.proposals import StudentT

_PROPOSALS = 20
_DEGREES = 4


class Resampler:
    """A sampler whose proposal is a Student's t, which starts at a mode and adapts in warm-up."""

    divergences = 0
    is_stuck = False

    def __init__(self, mode: Mode) -> None:
        self.proposal = StudentT(mode.centre, mode.scale, _DEGREES)
        self._seen: list[Floats] = []

    @property
    def axes(self) -> Floats:
        return self.proposal.scale

    def move(
        self,
        target: FullConditional,
        start: Floats,
        target_rate: float | None,
        rng: np.random.Generator,
    ) -> Floats:
        """Return the next coordinates x chains. With a `target_rate`, keep them to adapt from."""
        size, chains = start.shape
        points = np.hstack([start, self.proposal.draw(_PROPOSALS * chains, rng)])
        log_weights = rng.gumbel(size=points.shape[1]) - self.proposal.log_density(points)
        points = points.reshape(size, -1, chains)
        # The largest log weight plus Gumbel noise is a draw in proportion to the weights.
        best = (log_weights.reshape(-1, chains) + target.log_density(points)).argmax(axis=0)
        chosen = points[:, best, np.arange(chains)]
        if target_rate is not None:
            self._seen.append(chosen)
        return chosen

    def end_window(self, adapts_mass: bool) -> None:
        """With `adapts_mass`, give the proposal the mean and covariance of the window's draws."""
        if not adapts_mass:
            return
        seen, self._seen = np.hstack(self._seen[len(self._seen) // 5 :]), []
        root = np.linalg.cholesky(shrunk_covariance(self.proposal.inverse_scale @ seen))
        self.proposal = StudentT(seen.mean(axis=1), self.axes @ root, _DEGREES)
