"""A study's trials as the plots need them."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hpo.models.naming import FAMILY
from hpo.reporting.canvas import without_stragglers
from hpo.reporting.metric import Metric, metric_of, trials_scoring_of
from hpo.study.front import SIGNS, Front
from hpo.study.study import Study
from hpo_spaces import Choice, Space
from hpo_strategies import History, State, Trial, predict_losses

# Trials from which the surrogate's view is taken, and the steps along one parameter.
BASES, STEPS = 128, 15
QUANTILES = 256
# With fewer trials, the surrogate's view is mostly its prior.
WELL_TRIED = 8
PREDICT_TIME = Metric("seconds a predicted row")


@dataclass(frozen=True)
class Trials:
    """A snapshot, so that all plots of a running study show the same trials."""

    space: Space
    directions: tuple[str, ...]
    metrics: tuple[Metric, ...]
    all: list[Trial]
    #: Set if these are the trials of one of AutoML's families.
    family: str | None = None
    #: The number of the trial whose params a search took.
    chosen: int | None = None

    @classmethod
    def of(cls, source: Any, scoring: Any = None) -> "Trials":
        """From a study, or a fitted estimator that has one."""
        if isinstance(source, Trials):
            return source
        study = getattr(source, "study_", source)
        if not isinstance(study, Study):
            raise TypeError(
                f"Pass a study, or a search that has been fitted; got {type(source).__name__}."
            )
        scoring = scoring or trials_scoring_of(source)
        trials, count = study.trials_in_space, len(study.directions)
        names = ["value"] if count == 1 else [f"value {index}" for index in range(count)]
        metrics = tuple(map(Metric, names))
        if scoring or study is not source:
            metrics = (metric_of(scoring), PREDICT_TIME)[:count]
        params = getattr(source, "best_params_", None)
        chosen = next((trial.number for trial in trials if trial.params is params), None)
        return cls(study.space, study.directions, metrics, trials, chosen=chosen)

    def on(self, objective: int) -> "Trials":
        """As if this were the only objective."""
        if objective not in (places := range(len(self.directions))):
            raise ValueError(f"The study's objectives are {list(places)}; got {objective!r}.")
        if len(places) == 1:
            return self
        own = slice(objective, objective + 1)
        trials = [replace(trial, values=trial.values[own]) for trial in self.all]
        return replace(self, directions=self.directions[own], metrics=self.metrics[own], all=trials)

    @property
    def metric(self) -> Metric:
        """That of the first objective, which is the one meant wherever none is named."""
        return self.metrics[0]

    @property
    def has_families(self) -> bool:
        """Told from the names, since a study that was loaded no longer knows who made it."""
        first, *rest = self.space.columns or ("",)
        families = self.space.choices(FAMILY) if first == FAMILY else []
        return bool(families) and all(column.partition("__")[0] in families for column in rest)

    def focused(self, name: str | None = None) -> "Trials":
        """Of an AutoML study, the family that has this parameter, or the best that is well tried.

        Across families, the choice of one would drown the effect of every other parameter.
        """
        if not self.has_families or self.family or name == FAMILY or not self.placed:
            return self
        tried = Counter(trial.params[FAMILY] for trial in self.placed)
        family = max(tried, key=lambda family: min(tried[family], WELL_TRIED))
        if name and name.partition("__")[0] in tried:
            family = name.partition("__")[0]
        return replace(self, all=[t for t in self.all if t.params[FAMILY] == family], family=family)

    def short(self, name: str) -> str:
        return name.removeprefix(f"{self.family}__")

    def titled(self, title: str) -> str:
        return f"{title} ({self.family})" if self.family else title

    @property
    def sign(self) -> float:
        """Turns a shown value into one where lower is better."""
        return self.metric.shown(SIGNS[self.directions[0]])

    def values(self, trials: list[Trial]) -> np.ndarray:
        return self.metric.shown(np.array([trial.value for trial in trials], dtype=float))

    @cached_property
    def ranked(self) -> list[Trial]:
        """Those that can win: the `best`, then the runners-up."""
        able = [trial for trial in self.all if trial.can_win and trial is not self.best]
        return [self.best, *self._by_value(able)] if self.best else []

    @cached_property
    def best(self) -> Trial | None:
        """The one that the search took, or else the study's own."""
        chosen = (trial for trial in self.all if trial.number == self.chosen)
        return next(chosen, None) or next(iter(self.front), None)

    def _by_value(self, trials: list[Trial]) -> list[Trial]:
        return [trials[i] for i in np.argsort(self.sign * self.values(trials), kind="stable")]

    @cached_property
    def front(self) -> list[Trial]:
        return Front(self.directions, self.all).trials

    @cached_property
    def complete(self) -> list[Trial]:
        """Those that ran in full, feasible or not."""
        return [t for t in self.all if t.state == State.COMPLETE and t.fidelity == 1]

    @cached_property
    def placed(self) -> list[Trial]:
        """The feasible ones with a value and a place in the space, best first."""
        scored = (State.COMPLETE, State.STOPPED)
        found = [t for t in self.all if t.vector is not None and t.state in scored and t.feasible]
        # One that was passed over as too slow has a place, but no value.
        return self._by_value([trial for trial in found if trial.values])

    @cached_property
    def vectors(self) -> np.ndarray:
        rows = [trial.vector for trial in self.placed]
        return np.array(rows, dtype=float).reshape(len(rows), self.space.width)

    @cached_property
    def varied(self) -> list[int]:
        """The columns in which the trials differ."""
        return [j for j, x in enumerate(self.vectors.T) if len(np.unique(x[~np.isnan(x)])) > 1]

    def require_variation(self) -> None:
        if not self.varied:
            raise ValueError(
                "This plot needs finished trials that differ in a hyperparameter, and the study "
                f"has {len(self.placed)} that have a value and break no constraint. Run more "
                "trials first."
            )

    def column_of(self, name: str) -> int:
        self.require_variation()
        columns = [
            j
            for j in self.varied
            if name in (self.space.columns[j], self.short(self.space.columns[j]))
        ]
        if not columns:
            varied = list(dict.fromkeys(self.space.columns[j] for j in self.varied))
            raise ValueError(f"The trials do not vary {name!r}. Choose from {varied}.")
        # In a list of dicts a name may have several ranges. The most tried stands for it.
        return max(columns, key=lambda j: np.isfinite(self.vectors[:, j]).sum())

    @cached_property
    def importance(self) -> dict[str, float]:
        """Each parameter's share of the change in the predicted value when it alone is drawn anew.

        This is Jansen's estimator of total effects, so interactions count for both sides. It
        starts from the trials, since the surrogate knows little about other places.
        """
        self.require_variation()
        rng = np.random.default_rng(0)
        bases = self.vectors[rng.integers(len(self.vectors), size=BASES)]
        moved = [self._moved(bases, j, self._draw(j, rng), rng) for j in self.varied]
        at_base, *elsewhere = self._predict([bases, *moved])
        effects = dict.fromkeys((self.space.columns[j] for j in self.varied), 0.0)
        for column, expected in zip(self.varied, elsewhere, strict=True):
            effects[self.space.columns[column]] += float(np.mean((expected - at_base) ** 2))
        total = sum(effects.values()) or 1.0
        return {name: effects[name] / total for name in sorted(effects, key=lambda n: -effects[n])}

    def effect(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates, and the typical value that the surrogate expects of good trials there."""
        rng, tried = np.random.default_rng(0), self.vectors[:, column]
        active = self.vectors[~np.isnan(tried)]
        bases = active[: min(len(active) // 2 + 1, BASES // 4)]
        steps, values = np.unique(tried[~np.isnan(tried)]), self.space.dimensions[column]
        if not isinstance(values, Choice):
            steps = np.unique(values.snap(np.linspace(steps[0], steps[-1], STEPS)))
        moved = [self._moved(bases, column, np.full(len(bases), step), rng) for step in steps]
        return steps, np.array([expected.mean() for expected in self._predict(moved)])

    def _draw(self, column: int, rng: np.random.Generator) -> np.ndarray:
        values, tried = self.space.dimensions[column], self.vectors[:, column]
        if isinstance(values, Choice):
            return rng.choice(np.unique(tried[~np.isnan(tried)]), BASES)
        return values.from_unit(rng.random(BASES))

    def _moved(
        self, bases: np.ndarray, column: int, coordinates: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """With the column set where it is active. A row that would be forbidden stays as it was."""

        def settled(rows: np.ndarray) -> np.ndarray:
            return self.space.perturb(rows, np.zeros(rows.shape), rng)

        moved = bases.copy()
        moved[:, column] = np.where(np.isnan(bases[:, column]), np.nan, coordinates)
        if len(allowed := settled(moved)) == len(bases):
            return allowed
        pairs = zip(moved, bases, strict=True)
        return np.array([next(iter(settled(row[None])), base) for row, base in pairs])

    @cached_property
    def _history(self) -> History:
        history = History(self.space, self.directions)
        for trial in self.all:
            if trial.state.finished:
                history.record(trial)
        return history

    def _predict(self, blocks: list[np.ndarray]) -> list[np.ndarray]:
        ranks = np.linspace(0, len(self.placed) - 1, min(len(self.placed), QUANTILES)).round()
        blocks = [self.vectors[ranks.astype(int)], *blocks]
        losses = predict_losses(self.space, self._history, np.vstack(blocks))
        at_trials, *elsewhere = np.split(losses, np.cumsum(list(map(len, blocks)))[:-1])
        # The surrogate has a scale of its own. Matching quantiles leads back to the metric's.
        values = without_stragglers(self.values(self.placed), self.sign)[ranks.astype(int)]
        return [np.interp(part, np.sort(at_trials), values) for part in elsewhere]
