"""A search in which nothing is fitted: costs and scores come from formulas, and time is a sum."""

from dataclasses import dataclass, field

import numpy as np

import hpo
from hpo.boosting.rounds import checkpoints, default_patience, horizon, most_rounds
from hpo.planning.costs import Allowance, CostModel
from hpo.planning.effort import learning_rate
from hpo.planning.planner import Planner
from hpo_spaces import as_space
from hpo_strategies import History, Role, State, Trial

SPACE = as_space({"x": hpo.Float(0, 1)})
STARTS = [{"x": 0.25}, {"x": 0.5}, {"x": 0.75}]


def booster_planner(folds=5, effort=None, **options):
    costs = CostModel(folds, [1.25])
    effort = effort or learning_rate("rate")
    return Planner(costs, STARTS, effort=effort, **{"given": {}, "can_cut": True} | options)


@dataclass
class World:
    """A booster whose score peaks where rounds times rate reach `peak`. As given, it has 100
    rounds at a rate of 0.3, so a fit on all rows takes 125 times `round_seconds`.
    """

    planner: Planner
    budget: float
    peak: float = 12.0
    round_seconds: float = 0.008
    preparing: float = 0.0
    spent: float = 0.0
    history: History = field(default_factory=lambda: History(SPACE, ["maximize"]))
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def score(self, x, rate, rounds):
        progress = rate * rounds / self.peak
        return -(1 + 0.1 * (x - 0.6) ** 2 + 0.1 * rate + 0.05 * np.log(progress) ** 2)

    @property
    def untuned_score(self):
        return self.score(0.0, 0.3, 100)

    @property
    def trials(self):
        return self.history.trials

    @property
    def best(self):
        return max((trial for trial in self.trials if trial.can_win), key=lambda t: t.value)

    def with_role(self, role):
        return [trial for trial in self.trials if trial.role == role]

    def run(self, n_trials=2000):
        while len(self.trials) < n_trials and self._step():
            pass
        self.spent += 1.25 * (self.best.settings["rounds"] * self.round_seconds + self.preparing)
        return self

    def _step(self):
        time = Allowance(self.budget, self.budget - self.spent, needs_result=True)
        request = self.planner.next_request(self.trials, self.history, time)
        params = {"x": self.rng.random()} if request.params is None else request.params
        vector = SPACE.encode(params) if request.role.is_comparable else None
        trial = Trial(len(self.trials), params | request.settings, vector=vector, role=request.role)
        trial.settings = dict(request.settings)
        seconds = self._boost(trial, self.planner.limits(trial, self.trials, time))
        if self.trials and self.planner.is_settled(self.trials):
            room = time.left - self.planner.refit_seconds(self.best, self.trials)
            if seconds > room:
                self.spent += max(room, 0)
                return False
        self.spent += seconds
        self.history.record(trial)
        return True

    def _boost(self, trial, limits):
        is_given = trial.role == Role.GIVEN
        rate = 0.3 if is_given else trial.settings.get("rate", 0.2)
        preparing = 0.0 if self.trials else self.preparing
        end = horizon(int(self.peak / rate), default_patience(rate))
        is_cut = preparing + end * self.round_seconds > limits.cut
        end = min(end, max((limits.cut - preparing) / self.round_seconds, 1))
        rounds = [n for n in checkpoints(100 if is_given else most_rounds(rate), rate) if n <= end]
        trial.steps = [(n, self.score(trial.params.get("x", 0.0), rate, n)) for n in rounds]
        best, value = max(trial.steps, key=lambda step: step[1])
        folds, trial.state, trial.values = self.planner.costs.folds, State.COMPLETE, (value,)
        if is_given and self.trials and value < self.best.value:
            folds, trial.state = 1, State.STOPPED
        trial.settings["rounds"] = trial.params["rounds"] = best
        times = {"fit_time": preparing + best * self.round_seconds, "prepare_time": preparing}
        trial.details = {"folds": [times | {"score_time": 0.0}] * folds}
        trial.details |= {"cut": True} if is_cut else {}
        trial.cost = folds * (preparing + rounds[-1] * self.round_seconds)
        return trial.cost
