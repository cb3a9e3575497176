"""A Metropolis-within-Gibbs sampler for coefficients that share a shrinkage prior.

Given their sds the coefficients have normal priors, so no trajectory has to cross the funnel that
defeats NUTS. Each sweep makes these moves, all exact by Metropolis' rule:

- each coefficient with its own sd, from the normal that the likelihood's slope suggests;
- a swap between columns that are nearly the same;
- in a long table, many such moves under a quadratic likelihood, which are then tested as one;
- the global scale and the slab, both with the local sds held and with the coefficients following;
- sigma;
- all but sigma at once, by Hamiltonian Monte Carlo whose mass matrix follows the sds.

The target gives the shrunk coefficients flat priors, and their coordinates are standardised.
"""

from credibly.engines.sampler.compiled.gibbs.state import (
    GLOBAL,
    SLAB,
    Shrinkage,
    Tuning,
    Workspace,
    space_for,
)
from credibly.engines.sampler.compiled.gibbs.sweep import run_sweeps

__all__ = ["GLOBAL", "SLAB", "Shrinkage", "Tuning", "Workspace", "run_sweeps", "space_for"]
