"""Strategies, stores and comparisons, on an objective that costs nothing."""

import itertools
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch
from uuid import uuid4

import numpy as np
import optuna
from ConfigSpace import ConfigurationSpace
from optuna.samplers import GridSampler, RandomSampler, TPESampler

import hpo
from experiments.timings import inputs
from experiments.timings.inputs import SEED, SPACE, objective, suggested
from experiments.timings.rows import Pair, row

# Enough for the surrogate to be refitted at least once in a long study.
FURTHER_TRIALS = 60


def _ask_and_tell(study: hpo.Study, trials: int, function: Any = objective) -> float:
    for _ in range(trials):
        study.tell(trial := study.ask(), function(trial.params))
    return study.best.value


def optimize(study: optuna.Study, trials: int) -> float:
    for _ in range(trials):
        study.tell(trial := study.ask(), suggested(trial))
    return study.best_value


def strategy(name: str, sampler: Any, last: int) -> Pair:
    """The last 60 trials at most. Both sides start from the same random ones."""
    trials = min(last, FURTHER_TRIALS)
    known = inputs.our_study(last - trials).trials if last > trials else []

    def ours() -> hpo.Study:
        study = hpo.Study(SPACE, strategy=name, random_state=SEED + 1)
        for trial in known:
            study.add(trial.params, trial.value)
        return study

    def theirs() -> optuna.Study:
        return inputs.as_optuna(ours(), sampler=sampler(seed=SEED))

    return Pair(
        (ours, partial(_ask_and_tell, trials=trials)),
        (theirs, partial(optimize, trials=trials)),
        loss=float,
    )


for _name in ("surrogate", "greedy", "tpe", "random"):
    _sampler = RandomSampler if _name == "random" else TPESampler
    row(
        f"ask, tell: {_name}",
        f"Optuna {_sampler.__name__}",
        "trials",
        60,
        900,
        bare=_name == "tpe",
    )(partial(strategy, _name, _sampler))


@row("ask, tell: grid", "Optuna GridSampler", "trials", 80, 700)
def grid(trials: int) -> Pair:
    space = {"a": list(range(10)), "b": list(range(trials // 10))}

    def ours() -> float:
        study = hpo.Study(space, strategy="grid")
        return _ask_and_tell(study, trials, lambda params: 1 + params["a"] + params["b"])

    def theirs() -> float:
        study = optuna.create_study(sampler=GridSampler(space))
        study.optimize(lambda t: 1 + sum(t.suggest_categorical(*item) for item in space.items()))
        return study.best_value

    return Pair(ours, theirs, same=float)


@row("minimize, in a store", "Optuna, journal file", "trials", 25, 200)
def stored(trials: int) -> Pair:
    def theirs() -> optuna.Study:
        storage = inputs.journal(Path(f"scratch-{uuid4()}.log"))
        study = optuna.create_study(storage=storage, sampler=RandomSampler(SEED))
        study.optimize(suggested, n_trials=trials)
        return study

    return Pair(
        lambda: inputs.our_study(trials, store=f"scratch-{uuid4()}.db"),
        theirs,
        same=lambda study: len(study.trials),
    )


@row("maximize", "Optuna RandomSampler", "trials", 80, 2000)
def in_memory(trials: int) -> Pair:
    def theirs() -> optuna.Study:
        study = optuna.create_study(direction="maximize", sampler=RandomSampler(SEED))
        study.optimize(suggested, n_trials=trials)
        return study

    ours = partial(hpo.maximize, objective, SPACE, strategy="random", n_trials=trials, verbose=0)
    return Pair(ours, theirs, same=lambda study: len(study.trials))


@row("Study.add", "Optuna add_trials", "trials", 80, 2000)
def adding(trials: int) -> Pair:
    source = inputs.our_study(trials)
    known = source.trials

    def ours() -> float:
        study = hpo.Study(SPACE)
        for trial in known:
            study.add(trial.params, trial.value)
        return study.best.value

    return Pair(ours, lambda: inputs.as_optuna(source).best_value, same=float)


def stores(trials: int) -> tuple[Path, Path]:
    def ours(path: Path) -> None:
        live = f"scratch-{uuid4()}.db"
        inputs.our_study(trials, store=live)
        with closing(sqlite3.connect(live)) as source, closing(sqlite3.connect(path)) as copy:
            source.backup(copy)

    def theirs(path: Path) -> None:
        # This file is only an input, so it need not wait for the disk after each trial.
        with patch("os.fsync"):
            inputs.as_optuna(inputs.our_study(trials), storage=inputs.journal(path), study_name="a")

    return inputs.kept(f"study-{trials}.db", ours), inputs.kept(f"study-{trials}.log", theirs)


def _load(path: Path, **options: Any) -> optuna.Study:
    return optuna.load_study(study_name="a", storage=inputs.journal(path), **options)


@row("load_study", "Optuna, journal file", "trials", 80, 4000)
def loading(trials: int) -> Pair:
    ours, theirs = stores(trials)
    return Pair(
        lambda: hpo.load_study(ours).best.value, lambda: _load(theirs).best_value, same=float
    )


@row("resume for one trial", "Optuna, journal file", "trials", 80, 4000)
def resuming(trials: int) -> Pair:
    def fresh(path: Path) -> Path:
        return shutil.copy(path, Path(f"scratch-{uuid4()}{path.suffix}"))

    def resume(path: Path) -> optuna.Study:
        study = _load(path, sampler=RandomSampler(SEED))
        study.optimize(suggested, n_trials=1)
        return study

    ours, theirs = stores(trials)
    return Pair(
        (partial(fresh, ours), lambda path: inputs.our_study(trials + 1, store=path)),
        (partial(fresh, theirs), resume),
        same=lambda study: [trial.value for trial in study.trials[:-1]],
    )


@row("Study.to_dataframe", "Optuna trials_dataframe", "trials", 80, 4000)
def frame(trials: int) -> Pair:
    study = inputs.our_study(trials)
    theirs = inputs.as_optuna(study)
    return Pair(study.to_dataframe, theirs.trials_dataframe, same=lambda frame: frame["value"])


@row("Space: sample, decode", "ConfigSpace", "draws", 80, 5000)
def sampling(draws: int) -> Pair:
    described = ConfigurationSpace(
        {f"x{i}": (0.0, 1.0) for i in range(8)} | {"a": (1, 9), "b": ["u", "v"]}
    )
    space: hpo.Space = hpo.Study(described).space
    return Pair(
        lambda: list(map(space.decode, space.sample(draws, np.random.default_rng(SEED)))),
        lambda: list(map(dict, described.sample_configuration(draws))),
        same=len,
    )


def comparison(trials: int) -> hpo.Comparison:
    options = {"n_trials": trials, "repeats": 3, "random_state": SEED, "verbose": 0}
    return hpo.compare(objective, SPACE, strategies=["random", "tpe"], **options)


def optuna_runs(trials: int) -> list[optuna.Study]:
    studies = []
    for seed, sampler in itertools.product(range(3), (RandomSampler, TPESampler)):
        studies.append(
            optuna.create_study(sampler=sampler(seed=seed), study_name=f"{len(studies)}")
        )
        studies[-1].optimize(suggested, n_trials=trials)
    return studies


@row(
    "compare: random and tpe, 3 repeats", "a loop over Optuna studies", "trials", 15, 50, bare=True
)
def comparing(trials: int) -> Pair:
    return Pair(
        lambda: len(comparison(trials).trials),
        lambda: sum(len(study.get_trials(deepcopy=False)) for study in optuna_runs(trials)),
        same=float,
    )
