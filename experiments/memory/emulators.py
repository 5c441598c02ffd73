"""Cheap stand-ins for tuning a user's own space on a benchmark table.

Three disjoint parts of the training rows each get a fit. Parts 0 and 1 are today's two folds, and
parts 1 and 2 the old folds, before half of the rows were replaced. The test loss is the mean of
today's two models. A Gaussian process through the measured losses then stands in for further fits.
"""

import argparse
import itertools
import warnings
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ConfigSpace import ConfigurationSpace, Float, Integer
from scipy.stats import qmc

from experiments import datasets, records
from experiments.memory import collect
from experiments.memory.tasks import Task
from hpo_spaces import as_space
from hpo_spaces.boosters import Shape
from hpo_strategies.kernel import GaussianProcess, fit_theta

OUT = records.RESULTS / "memory_emulators.jsonl"
FOLD_ROWS, TEST_ROWS, SPREAD_OUT, NEAR_BEST = 400, 1000, 32, 12
TODAY, OLD, TEST = range(3)

_BOOSTING = {"n_estimators": (24, 400, True), "learning_rate": (0.01, 0.3, True)}
_BOOSTING |= {"subsample": (0.5, 1.0, False), "colsample_bytree": (0.3, 1.0, False)}
_BOOSTING |= {"reg_lambda": (0.01, 30.0, True)}
# The ranges as (low, high, log), and what the estimator is set to.
SPACES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "xgboost": (
        _BOOSTING | {"max_depth": (2, 10, False), "min_child_weight": (0.1, 30.0, True)},
        {"max_bin": 48},
    ),
    "lightgbm": (
        _BOOSTING | {"num_leaves": (4, 128, True), "min_child_samples": (2, 64, True)},
        {"max_bin": 48, "subsample_freq": 1},
    ),
    "random_forest": (
        {"max_depth": (2, 30, True), "min_samples_leaf": (1, 30, True)}
        | {"max_features": (0.05, 1.0, False), "max_samples": (0.3, 1.0, False)},
        {"n_estimators": 40},
    ),
    "svm": ({"C": (0.01, 1000.0, True), "gamma": (1e-4, 10.0, True)}, {}),
}


def space_for(model: str, classifies: bool) -> ConfigurationSpace:
    ranges = SPACES[model][0]
    ranges = ranges | ({"epsilon": (0.001, 1.0, True)} if model == "svm" and not classifies else {})
    space = ConfigurationSpace()
    for name, (low, high, log) in ranges.items():
        space.add((Integer if isinstance(low, int) else Float)(name, (low, high), log=log))
    return space


class Parts:
    """Each part's task is scored on all rows, of which those that it has not seen count."""

    def __init__(self, table: datasets.Table) -> None:
        y = table.y if table.classifies else (table.y - table.y.mean()) / table.y.std()
        X = table.X.set_axis([f"x{index}" for index in range(table.X.shape[1])], axis=1)
        size = min(FOLD_ROWS, len(y) * 7 // 30)
        rng, table = np.random.default_rng(0), replace(table, X=X, y=y)
        rows = table.take(rng.permutation(len(y))[: 3 * size + TEST_ROWS])
        self._slices = [*(slice(k * size, (k + 1) * size) for k in range(3)), slice(3 * size, None)]
        parts = [rows.take(np.arange(len(rows.y))[each]) for each in self._slices]
        self.tasks = [Task(table.name, part, rows) for part in parts[:3]]
        self._judges = [Task(table.name, parts[0], part) for part in parts]

    def measure(self, model: str, params: dict[str, Any]) -> list[list[Any]]:
        """The params and the three losses, for each round count on the way."""
        settings = params | SPACES[model][1]
        most, stages = settings.pop("n_estimators", 1), collect.MODELS[model][2]
        found = []
        for fits in zip(*(stages(task, settings) for task in self.tasks), strict=True):
            loss, size = partial(self._loss, [fit[1] for fit in fits]), fits[0][0]
            if size >= most or ("n_estimators" in params and size >= max(24, most / 5)):
                pairs = [(loss(0, 1), loss(1, 0)), (loss(1, 2), loss(2, 1))]
                means = np.mean([*pairs, (loss(0, 3), loss(1, 3))], axis=1).round(5).tolist()
                found.append([params | {k: size for k in params if k == "n_estimators"}, *means])
            if size >= most:
                break
        return found

    def _loss(self, predictions: list[np.ndarray], fitted: int, judged: int) -> float:
        return collect.losses(self._judges[judged], predictions[fitted][self._slices[judged]])[0]


def survey(model: str, table: datasets.Table) -> dict[str, Any]:
    """Quasi-random configurations, and then more where those suggest that the loss is low."""
    parts, rng = Parts(table), np.random.default_rng(0)
    space = as_space(space_for(model, table.classifies))
    vectors, rows = space.from_unit(qmc.Sobol(space.width, seed=0).random(SPREAD_OUT), rng), []
    for count in (NEAR_BEST // 2, NEAR_BEST // 2, 0):
        for vector in vectors:
            params = space.decode(vector)
            params = {
                k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in params.items()
            }
            rows += parts.measure(model, params)
        candidates, emulator = space.sample(2000, rng), Emulator(space, rows, TODAY)
        leading = candidates[np.argsort(emulator.smooth(candidates))[:100]]
        vectors = rng.permutation(leading)[:count]
    task = parts.tasks[0]
    shape = task.shape | ({"columns": task.scaled[0].shape[1]} if model == "svm" else {})
    return {
        "shape": shape | ({} if "boost" in model or "gbm" in model else {"categories": 0}),
        "rows": rows,
    }


def shape_of(record: dict[str, Any]) -> Shape:
    return Shape(bool(record["shape"]["classes"]), **record["shape"])


class Emulator:
    """One of the three losses. What the process cannot explain comes back as fixed noise."""

    def __init__(self, space: Any, rows: list[list[Any]], which: int) -> None:
        self._space, self._which = space, which
        x, losses = (
            np.array([space.encode(r[0]) for r in rows]),
            np.log([r[1 + which] for r in rows]),
        )
        self._floor = losses.min() - 0.3 * (np.median(losses) - losses.min()) - 0.005
        z = np.log(losses - self._floor)
        self._mean, self._deviation = z.mean(), z.std()
        y = (z - z.mean()) / z.std()
        theta = fit_theta(x, y)
        self._process = GaussianProcess(x, np.empty((len(x), 0)), y, theta)
        self._noise = 0.0 if which == TEST else np.exp(theta[-1] / 2)

    def smooth(self, vectors: np.ndarray) -> np.ndarray:
        return self._process.predict(vectors, np.empty((len(vectors), 0)))[0]

    def __call__(self, params: dict[str, Any]) -> float:
        vector = self._space.encode(params)
        # Configurations that are all but equal share their luck.
        rng = np.random.default_rng([zlib.crc32(np.rint(vector * 30).tobytes()), self._which])
        y = self.smooth(vector[None])[0] + self._noise * rng.normal()
        return float(np.exp(self._floor + np.exp(self._mean + self._deviation * y)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=OUT)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    pairs = itertools.product(enumerate(datasets.names(args.data)), enumerate(SPACES))
    # The first half has two models for each table, and six tables for each model.
    for (_, name), (_, model) in sorted(pairs, key=lambda pair: (pair[0][0] + pair[1][0]) % 2):
        run = partial(survey, model, datasets.load(args.data, name))
        records.once(args.out, {"table": name, "model": model}, run)


if __name__ == "__main__":
    main()
