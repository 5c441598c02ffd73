"""A Gaussian process: a Matern 5/2 kernel, a constant, and optionally a kernel on given features.

x        (n, d) inputs in [0, 1]
y        (n,) targets, standardised
theta    (d + 2,) logarithms of the d length scales, the signal variance and the noise variance
shared   (n, m) features whose products add to the covariance
"""

import numpy as np

from hpo_spaces import Vector

# The variance of the unknown mean. Taking the average target for the mean would flatter
# unexplored regions, since trials gather where the loss is low.
CONSTANT = 1.0
# The prior deviation of a log length scale. A wider one lets a few dozen trials write off a
# parameter that matters somewhere they have not looked.
LENGTH_SPREAD = 0.55


def usual_theta(d: int) -> Vector:
    """The centre of the prior. Distances grow as sqrt(d), so the length scales do too."""
    return np.log([0.28 * np.sqrt(d)] * d + [1.0, 0.02])


def fit_theta(x: Vector, y: Vector) -> Vector:
    from scipy.optimize import minimize

    d = x.shape[1]
    bounds = [(-4.0, 4.0)] * (d + 1) + [(-12.0, 1.0)]
    options = {"maxiter": 12, "maxfun": 15, "ftol": 2e-3}
    found = minimize(
        _penalty, usual_theta(d), (x, y), "L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    return found.x


def _penalty(theta: Vector, x: Vector, y: Vector) -> tuple[float, Vector]:
    """The negative log posterior of `theta`, and its gradient."""
    signal, noise = np.exp(theta[-2:])
    z = _scaled(x, theta)
    correlation, r, decay = _matern(z, z)
    root = _inverse_root(signal * correlation + CONSTANT + noise * np.eye(len(y)))
    inverse = root.T @ root
    alpha = inverse @ y
    weights = inverse - np.outer(alpha, alpha)
    slopes = weights * (signal / 3 * (1 + r) * decay)
    lengths = slopes.sum(axis=1) @ (z * z) - (z * (slopes @ z)).sum(axis=0)
    variances = [signal * (weights * correlation).sum() / 2, noise * np.trace(weights) / 2]
    spread = np.array([LENGTH_SPREAD] * x.shape[1] + [1.0, 2.0])
    offset = (theta - usual_theta(x.shape[1])) / spread
    value = y @ alpha / 2 - np.log(root.diagonal()).sum() + offset @ offset / 2
    return value, np.append(lengths, variances) + offset / spread


def _scaled(x: Vector, theta: Vector) -> Vector:
    return (x - 0.5) * (np.sqrt(5) * np.exp(-theta[:-2]))


def _matern(a: Vector, b: Vector) -> tuple[Vector, Vector, Vector]:
    """The correlations of scaled inputs, then their distances r, then exp(-r)."""
    r = a @ (-2 * b.T)
    r += (a * a).sum(axis=1)[:, None]
    r += (b * b).sum(axis=1)
    np.sqrt(np.abs(r, out=r), out=r)
    decay = np.exp(-r)
    correlation = r * (1 / 3)
    correlation += 1
    correlation *= r
    correlation += 1
    correlation *= decay
    return correlation, r, decay


def _inverse_root(covariance: Vector) -> Vector:
    """The inverse of the lower Cholesky factor."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(covariance, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The surrogate's covariance is not positive definite.")
    return lapack.dtrtri(factor, lower=True)[0]


def waves(x: Vector) -> Vector:
    """Features for a sum of one smooth effect an input, with a variance of about 1.

    They carry a trend from where it was seen to the far side of the space, which the Matern
    kernel cannot do. An input that is NaN has no effect.
    """
    half = np.cos(np.float32(np.pi) * x.astype(np.float32))
    both = np.hstack([half, 0.7 * (2 * half * half - 1)])
    return np.where(np.isnan(both), 0, both) / np.float32(np.sqrt(0.75 * x.shape[1]))


class GaussianProcess:
    """The posterior. Rows of `x` past the end of `y` are pending: they only cut the deviation.

    Attributes:
        evidence: The log likelihood of `y`, up to a constant.
    """

    def __init__(self, x: Vector, shared: Vector, y: Vector, theta: Vector) -> None:
        self._theta, self._z, self._shared = theta, _scaled(x, theta), shared
        self._signal, noise = np.exp(theta[-2:])
        # Pending trials count as nearly exact, or a noisy model would let them pile up.
        noises = np.where(np.arange(len(x)) < len(y), noise, 1e-4)
        self._root = _inverse_root(self._covariance(x, shared) + np.diag(noises))
        known = self._root[: len(y), : len(y)]
        self._alpha = known.T @ (known @ y)
        self.fitted = y - noise * self._alpha
        self.evidence = np.log(known.diagonal()).sum() - y @ self._alpha / 2

    def _covariance(self, x: Vector, shared: Vector) -> Vector:
        covariance = _matern(_scaled(x, self._theta), self._z)[0]
        covariance *= self._signal
        covariance += shared @ self._shared.T
        covariance += CONSTANT
        return covariance

    def predict(self, x: Vector, shared: Vector) -> tuple[Vector, Vector]:
        """The mean and the deviation, without the noise."""
        from scipy.linalg import blas

        cross = self._covariance(x, shared)
        mean = cross[:, : len(self._alpha)] @ self._alpha
        explained = blas.dtrmm(1.0, self._root, cross.T, lower=True, overwrite_b=True)
        prior = self._signal + np.einsum("ij,ij->i", shared, shared) + CONSTANT
        variance = prior - np.einsum("ij,ij->j", explained, explained)
        return mean, np.sqrt(np.maximum(variance, 1e-12))
