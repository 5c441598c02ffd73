"""A study and its trials as MLflow's runs. Only the client is used, which has no active run."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from hpo.study.study import Study
from hpo_strategies import State, Trial

STUDY, TRIAL, PARENT = "hpo.study", "hpo.trial", "mlflow.parentRunId"
LONGEST_NAME, LONGEST_VALUE = 240, 5000
TRIAL_STATUS = {State.COMPLETE: "FINISHED", State.STOPPED: "KILLED", State.FAILED: "FAILED"}
STUDY_STATUS = {"interrupted": "KILLED", "failures": "FAILED"}


@dataclass(frozen=True)
class Destination:
    uri: str = field(repr=False)
    experiment: str | None
    experiment_id: str | None = None
    parent: str | None = None

    @classmethod
    def now(cls, uri: str | None, experiment: str | None) -> Self:
        """As MLflow is set up in this thread. It asks no server."""
        import mlflow
        from mlflow.tracking import fluent

        usual = mlflow.get_tracking_uri()
        if experiment is not None or uri not in (None, usual):
            return cls(uri or usual, experiment or "Default")
        if active := mlflow.active_run():
            return cls(usual, None, active.info.experiment_id, active.info.run_id)
        return cls(usual, None, getattr(fluent, "_active_experiment_id", None))


class Runs:
    """Any method may fail, and can then be called again."""

    def __init__(
        self, destination: Destination, key: str, name: str, tags: Mapping[str, Any]
    ) -> None:
        self.destination, self.place = destination, (destination, key)
        self._key, self._name, self._tags = key, name, tags
        self._run = ""
        self._logged: set[int] = set()

    def open(self, study: Study) -> None:
        """Find the study's run, or make it."""
        if self._run:
            return
        from mlflow import MlflowClient

        self._client = MlflowClient(self.destination.uri)
        self._experiment = self._find_experiment()
        run = self._find_run() or self._new_run()
        self._client.update_run(run, "RUNNING")
        about = {"hpo.strategy": type(study.strategy).__name__, "hpo.seed": study.seed}
        self._log(run, tags=about | {"hpo.directions": ", ".join(study.directions), **self._tags})
        ended = (each for each in self._trial_runs(run) if each.info.status != "RUNNING")
        self._logged = {int(each.data.tags[TRIAL]) for each in ended}
        self._run = run

    def log(self, trial: Trial) -> None:
        if trial.number in self._logged:
            return
        tags = {PARENT: self._run, TRIAL: str(trial.number)}
        run = self._create(f"trial {trial.number}", trial.started or trial.ended, tags)
        numbers = {name: v for name, v in trial.attributes.items() if _is_number(v)}
        taken = {STUDY, *tags, *numbers}
        texts = {name: v for name, v in trial.attributes.items() if name not in taken}
        about = {"hpo.state": trial.state.value, "hpo.role": trial.role.value}
        about |= {"hpo.error": trial.error} if trial.error else {}
        points = [(name, value, 0) for name, value in _named(_metrics(trial), numbers).items()]
        is_whole = all(float(step).is_integer() for step, _ in trial.steps)
        for place, (step, value) in enumerate(trial.steps):
            points.append(("step_value", value, int(step) if is_whole else place))
        self._log(run, points, trial.params, texts | about)
        self._client.set_terminated(run, TRIAL_STATUS[trial.state], _milliseconds(trial.ended))
        self._logged.add(trial.number)

    def summarise(self, study: Study) -> None:
        """The best trial's settings are a tag, since a run's parameters cannot change."""
        ledger = study._ledger
        points, tags = [("trials", float(ledger.finished), ledger.finished)], {}
        if best := ledger.best:
            points += [(name, v, ledger.finished) for name, v in _each("best_value", best.values)]
            params = json.dumps(best.params, default=str, ensure_ascii=False)
            tags = {"hpo.best_trial": str(best.number), "hpo.best_params": params}
        self._log(self._run, points, tags=tags)

    def close(self, study: Study) -> None:
        self.summarise(study)
        self._remove_repeats()
        reason = study.stop_reason or "unknown"
        self._log(self._run, tags={"hpo.stop_reason": reason})
        self._client.set_terminated(self._run, STUDY_STATUS.get(reason, "FINISHED"))

    def _find_run(self) -> str | None:
        found = self._search(f"tags.`{STUDY}` = '{self._key}'")
        return min(found, key=lambda run: run.info.start_time).info.run_id if found else None

    def _new_run(self) -> str:
        parent = {PARENT: self.destination.parent} if self.destination.parent else {}
        made = self._create(self._name, None, {STUDY: self._key} | parent)
        # Another process of a shared study may have come first.
        if (first := self._find_run() or made) != made:
            self._client.delete_run(made)
        return first

    def _remove_repeats(self) -> None:
        """A trial is sent twice after a failure on the way, or by two processes that share it."""
        runs = self._trial_runs(self._run)
        seen = set()
        for run in sorted(runs, key=lambda run: (run.info.status == "RUNNING", run.info.run_id)):
            if run.data.tags[TRIAL] in seen:
                self._client.delete_run(run.info.run_id)
            seen.add(run.data.tags[TRIAL])

    def _find_experiment(self) -> str:
        from mlflow.exceptions import MlflowException
        from mlflow.tracking.fluent import _get_experiment_id

        if (name := self.destination.experiment) is None:
            # It also knows the environment's variables, and the experiment of a hosted notebook.
            return self.destination.experiment_id or str(_get_experiment_id())
        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        try:
            return self._client.create_experiment(name)
        except MlflowException:
            # Another process may have come first.
            if found := self._client.get_experiment_by_name(name):
                return found.experiment_id
            raise

    def _trial_runs(self, parent: str) -> list[Any]:
        children = self._search(f"tags.`{PARENT}` = '{parent}'")
        return [run for run in children if TRIAL in run.data.tags]

    def _search(self, query: str) -> list[Any]:
        search = partial(self._client.search_runs, [self._experiment], query)
        pages = [search()]
        while pages[-1].token:
            pages.append(search(page_token=pages[-1].token))
        return [run for page in pages for run in page]

    def _create(self, name: str, started: float | None, tags: dict[str, str]) -> str:
        run = self._client.create_run(
            self._experiment, _milliseconds(started), tags, _text(name, 250)
        )
        return str(run.info.run_id)

    def _log(self, run: str, points: Any = (), params: Any = None, tags: Any = None) -> None:
        from mlflow.entities import Metric, Param, RunTag

        now = _milliseconds(None)
        self._client.log_batch(
            run,
            [Metric(name, float(value), now, step) for name, value, step in points],
            [Param(name, _text(value)) for name, value in _named(params or {}).items()],
            [RunTag(name, _text(value)) for name, value in _named(tags or {}).items()],
            synchronous=True,
        )


def _metrics(trial: Trial) -> dict[str, float]:
    """Only a trial that ran in full has a `value`, so that sorting by it finds the best."""
    is_full = trial.state == State.COMPLETE and trial.fidelity == 1
    metrics = dict(_each("value" if is_full else "estimate", trial.values))
    metrics |= dict(_each("constraint", trial.constraints)) | {"seconds": trial.cost}
    folds = [fold["test"] for fold in trial.details.get("folds", ())] if is_full else []
    if folds and len(folds[0]) > 1:
        metrics |= {f"mean_test_{n}": float(np.mean([f[n] for f in folds])) for n in folds[0]}
    return metrics


def _each(name: str, values: tuple[float, ...]) -> list[tuple[str, float]]:
    return [(name if len(values) == 1 else f"{name}_{i}", v) for i, v in enumerate(values)]


def _named(*groups: Mapping[str, Any]) -> dict[str, Any]:
    """Under names that MLflow allows. It would refuse the whole batch for one that it does not."""
    named: dict[str, Any] = {}
    for name, value in (pair for group in groups for pair in group.items()):
        name = re.sub(r"[^\w.\- ]|^\.|^$", "_", str(name))[:LONGEST_NAME]
        while name in named:
            name += "_"
        named[name] = value
    return named


def _text(value: Any, longest: int = LONGEST_VALUE) -> str:
    return str(value)[:longest]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _milliseconds(seconds: float | None) -> int:
    return int(1000 * (seconds or time.time()))
