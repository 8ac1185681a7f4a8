"""The models in plain NumPy and SciPy, as the paper and the docs state them."""

import numpy as np
from scipy import special, stats
from scipy.special import multigammaln


def log_b(W, v):
    """Eq. 11."""
    return -v / 2 * (np.linalg.slogdet(W)[1] + len(W) * np.log(2)) - multigammaln(v / 2, len(W))


def naive_vig(X, m0, beta0, v0, W0):
    """Algorithm 1, run until nothing moves: m, H, v, W and eq. 19."""
    (n, D), mean = X.shape, X.mean(axis=0)
    S, J = (X - mean).T @ (X - mean), np.outer(mean - m0, mean - m0)
    fixed, expected = np.linalg.inv(W0) + S + beta0 * n / (beta0 + n) * J, v0 * W0
    for _ in range(40):
        m, H = (beta0 * m0 + n * mean) / (beta0 + n), (beta0 + n) * expected
        v, W = v0 + n + 1, np.linalg.inv(fixed + (beta0 + n) * np.linalg.inv(H))
        expected = v * W
    inside = n * D * np.log(2 * np.pi) - D * np.log(beta0) - v * D + np.linalg.slogdet(H)[1]
    return m, H, v, W, log_b(W0, v0) - log_b(W, v) - (inside + v * np.trace(fixed @ W)) / 2


def naive_ovig(X, y, prior, always):
    """Algorithm 2: each row's scores. It keeps the rows, and runs Algorithm 1 on them anew."""
    densities, scores = {}, np.full((len(y), y.max() + 1), -np.inf)
    for t, (row, truth) in enumerate(zip(X, y, strict=True)):
        for k, density in densities.items():
            scores[t, k] = np.log(np.sum(y[:t] == k)) + density.logpdf(row)
        if always or truth not in densities or scores[t].argmax() != truth:
            m, _, v, W, _ = naive_vig(X[: t + 1][y[: t + 1] == truth], **prior)
            densities[truth] = stats.multivariate_normal(m, np.linalg.inv(v * W))
    return scores


def scatter_evidence(scatter, freedom, pooled, strength):
    """log p(scatter) by Bayes' rule at any one covariance, less what no strength changes."""
    prior_freedom = len(pooled) + 1 + strength
    prior = stats.invwishart(prior_freedom, strength * pooled)
    posterior = stats.invwishart(prior_freedom + freedom, strength * pooled + scatter)
    return prior.logpdf(pooled) - posterior.logpdf(pooled)


def naive_classes(X, y):
    """The model as docs/gaussian.md states it: each class's share, mean and scale matrix."""
    unit, width = X.std(axis=0), X.shape[1]
    groups = [X[y == k] / unit for k in np.unique(y)]
    freedoms = [len(rows) - 1 for rows in groups]
    scatters = [np.atleast_2d(np.cov(rows.T)) * (len(rows) - 1) for rows in groups]
    typical = (np.trace(sum(scatters)) + 1) / (width * sum(freedoms) + 1) + 1e-6
    pooled = (sum(scatters) + width * typical * np.eye(width)) / (sum(freedoms) + width)
    ladder = 2.0 ** np.arange(2, 17)
    evidence = [
        sum(scatter_evidence(S, f, pooled, rung) for S, f in zip(scatters, freedoms, strict=True))
        for rung in ladder
    ]
    strength = np.exp(special.softmax(evidence) @ np.log(ladder))
    for rows, scatter, freedom in zip(groups, scatters, freedoms, strict=True):
        share = 0.7 / (1 + freedom / 100)
        own = (scatter + strength * pooled) / (freedom + strength)
        covariance = ((1 - share) * own + share * pooled) * (1 + 1 / len(rows))
        yield (
            len(rows) / len(X),
            rows.mean(axis=0) * unit,
            covariance * np.outer(unit, unit) * 4 / 6,
        )


def naive_joint(classes, row):
    there = ~np.isnan(row)
    joint = []
    for share, mean, scale in classes:
        unit = np.sqrt(scale.diagonal()[there])
        shape = scale[np.ix_(there, there)] / np.outer(unit, unit)
        density = stats.multivariate_t(shape=shape, df=6).logpdf((row - mean)[there] / unit)
        joint.append(np.log(share) + density - np.log(unit).sum())
    return joint
