"""The surrogate's own arithmetic, beside scikit-learn's and XGBoost's."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from hpo_strategies.kernel import GaussianProcess, fit_theta, waves


def test_the_posterior_equals_scikit_learns():
    x, new = np.random.default_rng(0).random((2, 30, 3))
    y, lengths, signal, noise = np.sin(5 * x[:, 0]), [0.3, 1.0, 2.0], 1.5, 0.01
    kernel = ConstantKernel(signal) * Matern(lengths, nu=2.5) + ConstantKernel(1.0)
    theirs = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(x, y)
    nothing = np.empty((30, 0))
    ours = GaussianProcess(x, nothing, y, np.log([*lengths, signal, noise]))
    np.testing.assert_allclose(
        ours.predict(new, nothing), theirs.predict(new, return_std=True), atol=1e-6
    )


def test_the_fit_finds_the_noise_and_the_input_that_matters():
    rng = np.random.default_rng(0)
    x = rng.random((100, 3))
    *lengths, _, noise = np.exp(fit_theta(x, np.sin(8 * x[:, 1]) + rng.normal(0, 0.3, 100)))
    assert 4 * lengths[1] < min(lengths[0], lengths[2])
    assert 0.06 < noise < 0.13


def test_waves_carry_single_effects_to_a_corner_that_was_never_seen():
    x = np.random.default_rng(0).random((60, 2))
    x, corner = x[x.min(axis=1) < 0.2], np.array([[0.9, 0.9]])
    y, theta = np.cos(np.pi * x).sum(axis=1), np.log([0.3, 0.3, 1e-2, 1e-4])
    [mean], _ = GaussianProcess(x, 10 * waves(x), y, theta).predict(corner, 10 * waves(corner))
    assert abs(mean - np.cos(np.pi * corner).sum()) < 0.1
