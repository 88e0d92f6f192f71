"""A small mixture's exact posterior, from a sum over every way to group its rows."""

from functools import cache
from itertools import product

import numpy as np
from scipy.special import betaln, gammaln, logsumexp, multigammaln, poch


def conjugate_update(X, mean, kappa, nu, psi):
    n, gap = len(X), X.mean(axis=0) - mean
    scatter = n * np.atleast_2d(np.cov(X.T, ddof=0))
    pull = kappa * n / (kappa + n) * np.outer(gap, gap)
    return mean + n * gap / (kappa + n), kappa + n, nu + n, psi + scatter + pull


def log_evidence(X, mean, kappa, nu, psi, diagonal=False):
    n, p = X.shape
    if diagonal:
        return sum(
            log_evidence(X[:, [j]], mean[[j]], kappa, nu - p + 1, psi[[j]][:, [j]])
            for j in range(p)
        )

    def log_normaliser(_, kappa, nu, psi):
        return multigammaln(nu / 2, p) - nu / 2 * np.linalg.slogdet(psi)[1] - p / 2 * np.log(kappa)

    after = log_normaliser(*conjugate_update(X, mean, kappa, nu, psi))
    return after - log_normaliser(mean, kappa, nu, psi) - n * p / 2 * np.log(np.pi)


def partitions(n):
    found = [(0,)]
    for _ in range(n - 1):
        found = [(*labels, k) for labels in found for k in range(max(labels) + 2)]
    return found


def process(discount):
    """Pitman-Yor without truncation. Each prior returns its labellings, and their log mass."""

    def log_prior(sizes, alpha):
        opening = np.log(alpha[:, None] + discount * np.arange(1, len(sizes))).sum(axis=1)
        joining = np.log(poch(1 - discount, sizes - 1)).sum()
        return opening + joining - gammaln(alpha + sizes.sum()) + gammaln(alpha + 1)

    return partitions, log_prior


def truncated(count, discount):
    def log_prior(sizes, alpha):
        sizes = np.pad(sizes, (0, count - len(sizes)))
        rest = alpha[:, None] + discount * np.arange(1, count)
        after = betaln(1 - discount + sizes[:-1], rest + (sizes.sum() - sizes.cumsum())[:-1])
        return (after - betaln(1 - discount, rest)).sum(axis=1)

    return lambda n: product(range(count), repeat=n), log_prior


def finite(count):
    """Here alpha stands for the Dirichlet's concentration."""

    def log_prior(sizes, alpha):
        each = (gammaln(alpha[:, None] + sizes) - gammaln(alpha[:, None])).sum(axis=1)
        return each + gammaln(count * alpha) - gammaln(count * alpha + sizes.sum())

    return lambda n: product(range(count), repeat=n), log_prior


class Enumerated:
    """`alpha` is a number or a SciPy distribution, and `base` is (mean, kappa, nu, psi).

    Clusters that are not Gaussian give as `base` a function from rows to their log evidence.
    """

    def __init__(self, X, base, prior, alpha, diagonal=False):
        self.X, self.settings = X, (base, prior, alpha, diagonal)
        is_fixed = np.isscalar(alpha)
        grid = np.array([alpha]) if is_fixed else alpha.ppf((np.arange(2000) + 0.5) / 2000)
        of_rows = base if callable(base) else lambda X: log_evidence(X, *base, diagonal)
        self.labels = np.array(list(prior[0](len(X))))
        members = self.labels[:, None] == np.arange(self.labels.max() + 1)[:, None]
        # Far fewer sets of rows and lists of sizes occur than labellings, so each is scored once.
        bits = 2 ** np.arange(len(X))
        evidence = np.array([0, *(of_rows(X[code & bits > 0]) for code in range(1, 2 ** len(X)))])
        log_prior = cache(lambda sizes: prior[1](np.trim_zeros(np.array(sizes), "b"), grid))
        sizes = members.sum(axis=-1)
        log_joint = np.array([log_prior(tuple(row)) for row in sizes.tolist()]) - np.log(len(grid))
        log_joint += evidence[members @ bits].sum(axis=1, keepdims=True)
        self.log_evidence = logsumexp(log_joint)
        joint = np.exp(log_joint - self.log_evidence)
        self.masses, self.mean_alpha = joint.sum(axis=1), joint.sum(axis=0) @ grid
        counts = np.count_nonzero(sizes, axis=1)
        self.count_probability = np.bincount(counts, self.masses, len(X) + 1)[1:]

    def density(self, row):
        with_row = Enumerated(np.vstack([self.X, row]), *self.settings)
        return np.exp(with_row.log_evidence - self.log_evidence)

    def coclustering(self):
        return np.tensordot(self.masses, self.labels[:, :, None] == self.labels[:, None], 1)
