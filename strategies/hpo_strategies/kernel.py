"""A Gaussian process with a Matern 5/2 kernel.

x      (n, d) inputs in [0, 1]
y      (n,) targets, roughly standardised
theta  (d + 2,) logarithms of the d length scales, the signal variance and the noise variance
"""

import numpy as np
from scipy.linalg import blas, lapack

from hpo_spaces import Vector


def _matern(a: Vector, b: Vector) -> tuple[Vector, Vector, Vector]:
    """The correlations of scaled inputs, with r = sqrt(5) x distance and exp(-r)."""
    r = a @ (-2 * b.T)
    r += (a * a).sum(axis=1)[:, None]
    r += (b * b).sum(axis=1)
    np.sqrt(np.abs(r, out=r), out=r)
    decay = np.exp(-r)
    return ((r / 3 + 1) * r + 1) * decay, r, decay


def _scaled(x: Vector, theta: Vector) -> Vector:
    return (x - 0.5) * (np.sqrt(5) * np.exp(-theta[:-2]))


def _penalty(
    theta: Vector, x: Vector, y: Vector, centre: Vector, spread: Vector
) -> tuple[float, Vector]:
    """The negative log posterior and its gradient."""
    signal, noise = np.exp(theta[-2:])
    z = _scaled(x, theta)
    correlation, r, decay = _matern(z, z)
    factor, _ = lapack.dpotrf(signal * correlation + noise * np.eye(len(y)), lower=True)
    half, _ = lapack.dtrtri(factor, lower=True)
    inverse = half.T @ half
    alpha = inverse @ y
    weights = inverse - np.outer(alpha, alpha)
    slopes = weights * (signal / 3 * (1 + r) * decay)
    lengths = slopes.sum(axis=1) @ (z * z) - (z * (slopes @ z)).sum(axis=0)
    variances = [signal * (weights * correlation).sum() / 2, noise * np.trace(weights) / 2]
    offset = (theta - centre) / spread
    value = y @ alpha / 2 + np.log(factor.diagonal()).sum() + offset @ offset / 2
    return value, np.append(lengths, variances) + offset / spread


def fit_kernel(x: Vector, y: Vector) -> Vector:
    from scipy.optimize import minimize

    d = x.shape[1]
    centre = np.log([0.35 * np.sqrt(d)] * d + [1.0, 0.02])
    spread = np.array([1.0] * d + [1.0, 2.0])
    bounds = [(-4.0, 4.0)] * d + [(-4.0, 4.0), (-12.0, 1.0)]
    options = {"maxiter": 15, "maxfun": 20, "ftol": 1e-3}
    arguments = (x, y, centre, spread)
    return minimize(
        _penalty, centre, arguments, "L-BFGS-B", jac=True, bounds=bounds, options=options
    ).x


class Process:
    """The posterior, given `theta`."""

    def __init__(self, x: Vector, y: Vector, theta: Vector) -> None:
        self._theta = theta
        self._z = _scaled(x, theta)
        self._signal, noise = np.exp(theta[-2:])
        covariance = self._signal * _matern(self._z, self._z)[0] + noise * np.eye(len(y))
        factor, _ = lapack.dpotrf(covariance, lower=True)
        self._half, _ = lapack.dtrtri(factor, lower=True)
        self._alpha = self._half.T @ (self._half @ y)

    def predict(self, x: Vector) -> tuple[Vector, Vector]:
        """The mean and the deviation, without the noise."""
        cross = self._signal * _matern(_scaled(x, self._theta), self._z)[0]
        explained = blas.dtrmm(1.0, self._half, cross.T, lower=True)
        variance = self._signal - np.einsum("ij,ij->j", explained, explained)
        return cross @ self._alpha, np.sqrt(np.maximum(variance, 1e-12))
