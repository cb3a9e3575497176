"""A Gaussian regression by the plainest means: one least-squares solve for every sigma."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from credibly.priors import Prior
from credibly.priors.distributions import DISTRIBUTIONS


class BruteForce:
    """`x` has the intercept first, if `centre`. The priors are those of `fit`."""

    def __init__(self, fit, x, y, centre=True, reach=(1e-4, 1e4), nodes=1500):
        self.x = x - (np.r_[0, x[:, 1:].mean(axis=0)] if centre else 0)
        self.y = np.asarray(y, dtype=float)
        *coefficients, noise = (Prior.parse(text, name) for name, text in fit.priors.items())
        self.means, self.sds = np.array([prior.arguments for prior in coefficients]).T
        edges = np.linspace(*np.log(reach), nodes + 1)
        self.sigma = np.exp((edges[1:] + edges[:-1]) / 2)
        frozen = DISTRIBUTIONS[noise.name].frozen(stats, *noise.arguments)
        self.log_prior = frozen.logpdf(self.sigma) + np.log(self.sigma)

    def posterior(self, rows):
        """Over sigma: its log weights, and the coefficients' mean and precision root."""
        x, y, sigma = self.x[rows], self.y[rows], self.sigma[:, None, None]
        prior = np.column_stack([np.diag(1 / self.sds), self.means / self.sds])
        prior = np.broadcast_to(prior, (len(sigma), *prior.shape))
        stacked = np.concatenate([np.column_stack([x, y]) / sigma, prior], axis=1)
        r = np.linalg.qr(stacked, mode="r")
        root = r[:, :-1, :-1]
        log_weights = (
            self.log_prior
            - len(y) * np.log(self.sigma)
            - np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(axis=1)
            - r[:, -1, -1] ** 2 / 2
        )
        return log_weights - logsumexp(log_weights), np.linalg.solve(root, r[:, :-1, -1:]), root

    def predictive(self, rows, target):
        """The mixture for row `target`, given `rows`: log weights, means and sds."""
        log_weights, mean, root = self.posterior(rows)
        spread = np.linalg.solve(root.transpose(0, 2, 1), self.x[target][:, None])
        sds = np.sqrt(self.sigma**2 + (spread**2).sum(axis=(1, 2)))
        return log_weights, mean[:, :, 0] @ self.x[target], sds

    def elpd(self, rows, target):
        log_weights, means, sds = self.predictive(rows, target)
        return logsumexp(log_weights + stats.norm.logpdf(self.y[target], means, sds))

    def leave_one_out(self):
        everyone = np.arange(len(self.y))
        return np.array([self.elpd(np.delete(everyone, i), i) for i in everyone])
