"""The fits after a search keep to --n-jobs, and a small table gets one thread."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

import hpo
from hpo.estimators.automl.ensemble import Ensemble
from tests.cli.conftest import hpo_command


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)


def test_an_ensemble_fits_a_small_table_on_one_thread_and_keeps_its_settings():
    X = np.random.default_rng(0).normal(size=(50, 2))
    plain, own = LGBMRegressor(n_estimators=1), LGBMRegressor(n_estimators=1, n_jobs=2)
    members = [plain, hpo.EncodedBooster(plain), hpo.EncodedBooster(own)]
    first, *encoded = Ensemble(members, [1, 1, 1]).fit(X, X[:, 0]).estimators_
    boosters = [first, *(member.estimator_ for member in encoded)]
    assert [booster.booster_.params["num_threads"] for booster in boosters] == [1, 1, 2]
    assert [booster.n_jobs for booster in boosters] == [None, None, 2]


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, 1), (-1, 2)])
def test_the_last_fits_of_a_large_table_keep_to_n_jobs(tmp_path, monkeypatch, n_jobs, expected):
    monkeypatch.setattr("hpo.boosting.threads.CELLS_FOR_THREADS", 0)
    threads, fit = [], XGBRegressor.fit

    def spy(self, *arguments, **options):
        threads.append(self.n_jobs)
        return fit(self.set_params(n_jobs=1), *arguments, **options)

    def inline(context, resources):
        threads.append(resources.threads)
        return hpo.workers.pools.InlinePool(context)

    monkeypatch.setattr(XGBRegressor, "fit", spy)
    monkeypatch.setattr("hpo.workers.open_pool", inline)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=[*"aby"])
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    options = "--model", "xgboost", "--n-trials", 1, "--n-jobs", n_jobs, "--out", tmp_path / "run"
    assert hpo_command("tune", data, "--target", "y", *options).status == 0
    # The worker for the untuned model, that model, and the refit.
    assert threads[-3:] == [expected] * 3
    model = hpo.load_model(tmp_path / "run").estimator
    assert getattr(model, "estimator_", model).n_jobs is None
