"""Boost once on a prepared fold, and score at many round counts."""

import math
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from hpo.boosting.adapter import Adapter
from hpo.boosting.clock import TIMED_ROUNDS, Clock, Timed
from hpo.boosting.fold_model import Trained
from hpo.boosting.inputs import Encoding, from_unit, in_unit
from hpo.boosting.libraries import own_fit_params
from hpo.boosting.nesting import TargetTransform, core_of
from hpo.boosting.rounds import EarlyStopping, best_checkpoint
from hpo.boosting.stages import FitControl, Prediction, Stage, Training
from hpo.boosting.views import PLAIN
from hpo.data.cache import sharing
from hpo.data.dataset import Rows
from hpo.evaluation.metrics import Metric
from hpo.evaluation.outcome import followed_scores
from hpo.evaluation.problem import FoldScore, Problem
from hpo.evaluation.ranking import for_training, without_query_column
from hpo.evaluation.scoring import StageScorer
from hpo_spaces.plain import key_of

Curve = dict[int, FoldScore]


@dataclass(frozen=True)
class Recipe:
    """One configuration, taken apart. `steps_key` is equal while the earlier steps are."""

    adapter: Adapter
    prefix: str
    steps: Pipeline | None
    steps_key: str
    encodes: bool
    #: What transforms the target, and whether it does so for the earlier steps too.
    target: TransformedTargetRegressor | None = None
    steps_see_target: bool = False
    view: str = PLAIN


@dataclass(frozen=True)
class Stages:
    """Where to score. With `patience` or `seconds`, the fit may end before the last checkpoint.

    `quickly` allows metrics that agree with scikit-learn's only to rounding. A `metric` takes the
    place of the problem's scorers, to trace a curve through every round.
    """

    checkpoints: Sequence[int]
    quickly: bool = False
    patience: int | None = None
    at_least: int = 0
    seconds: float = math.inf
    metric: Metric | None = None


@dataclass(frozen=True)
class FoldRows:
    training: Training
    scorers: list[StageScorer]
    encoding: Encoding | None
    target: TargetTransform | None


@dataclass(frozen=True)
class PreparedFold:
    native: Any
    scorers: list[StageScorer]
    target: TargetTransform | None
    encoding: Encoding | None
    #: The seconds that a probe took to prepare it, until a trial has reported them.
    unreported: list[float] = field(default_factory=list)


def recipe_for(problem: Problem, params: dict[str, Any]) -> Recipe | None:
    """None if the fast path could not match plain fits of this configuration."""
    core = core_of(problem.build(params))
    prefix, adapter = core.prefix, core.adapter
    if adapter is None or problem.data.rows.y is None or problem.has_several_targets:
        return None
    # A ranker's folds are made for the library that it was given with.
    if problem.ranks and type(core.model) is not type(problem.core.model):
        return None
    fit_params = problem.data.rows.fit_params
    # A subclass of Pipeline may resample, and routing may send the weights to any step.
    layers = {type(layer): layer for layer, _ in core.layers}
    pipeline, target = layers.get(Pipeline), layers.get(TransformedTargetRegressor)
    is_plain = len(core.layers) == (pipeline is not None) + (target is not None)
    is_routed = bool(fit_params) and problem.config["enable_metadata_routing"]
    if not is_plain or (prefix and is_routed) or core.fit_prefix != problem.core.fit_prefix:
        return None
    encodes, own = problem.needs_encoding(adapter), own_fit_params(fit_params, core.fit_prefix)
    adapter, left = adapter.absorb(own)
    if len(own) < len(fit_params) or left.keys() - {"sample_weight"} or not adapter.can_boost():
        return None
    steps = pipeline[:-1] if pipeline is not None and len(pipeline) > 1 else None
    earlier = params_key({k: v for k, v in params.items() if not k.startswith(prefix)})
    is_outermost = target is not None and core.layers[0][0] is target
    return Recipe(
        adapter, prefix, steps, earlier, encodes, target, is_outermost, problem.view(params)
    )


def params_key(params: dict[str, Any]) -> str:
    """Trials may share work only if this is equal."""
    return repr({name: key_of(value) for name, value in params.items()})


def boost_fold(
    problem: Problem, recipe: Recipe, fold: int, fidelity: float, stages: Stages
) -> Curve:
    return _boost(problem, recipe, fold, fidelity, stages, Clock(stages.seconds))


def boosting_seconds(problem: Problem, recipe: Recipe) -> float:
    """What a fit would take, judged by its first rounds."""
    # A booster that stops by a rule of its own could not be ended after those.
    adapter = recipe.adapter.with_settings(recipe.adapter.settings_for_chosen_rounds())
    clock, stages = Clock(is_probe=True), Stages([max(adapter.rounds, TIMED_ROUNDS)])
    _boost(problem, replace(recipe, adapter=adapter), 0, 1.0, stages, clock)
    return clock.seconds_for(adapter.rounds)


def _boost(
    problem: Problem, recipe: Recipe, fold: int, fidelity: float, stages: Stages, clock: Clock
) -> Curve:
    adapter = recipe.adapter
    key = (*_rows_key(recipe, fold, fidelity), adapter.data_key())

    def prepare() -> PreparedFold:
        with problem.data.copying():
            return _prepare(problem, recipe, fold, fidelity)

    cached = problem.prepared.borrow(key, prepare, fidelity)
    with config_context(**problem.config), cached as prepared, suppress(Timed):
        if clock.is_probe:
            prepared.unreported.append(time.monotonic() - clock.start)
        while prepared.unreported and not clock.is_probe:
            # The refit has its rows to prepare too, and its time is judged by this fit's.
            clock.start -= prepared.unreported.pop()
        recorder = Recorder(problem, adapter, prepared, stages, clock, fidelity)
        control = FitControl(
            stages.checkpoints,
            recorder.record,
            problem.threads_for(adapter),
            problem.seed,
            stages.patience,
            stages.at_least,
            clock,
            traces=stages.metric is not None,
        )
        adapter.boost(prepared.native, control)
    return recorder.curve


@dataclass
class Recorder:
    """Scores the stages of one fit as they come, and says when it has gone far enough."""

    problem: Problem
    adapter: Adapter
    fold: PreparedFold
    stages: Stages
    clock: Clock
    fidelity: float

    def __post_init__(self) -> None:
        self.curve: Curve = {}
        self._prepare_time = time.monotonic() - self.clock.start
        self._stopping = EarlyStopping(self.stages.patience or 0, self.stages.at_least)

    def record(self, stage: Stage) -> bool:
        if (unit := self.problem.units[0]) != 1:
            rescaled = [Prediction(from_unit(each.values, unit)) for each in stage.predictions]
            stage = replace(stage, predictions=rescaled)
        if (target := self.fold.target) is not None:
            restored = [Prediction(target.back(each.values)) for each in stage.predictions]
            stage = replace(stage, predictions=restored)
        stages, fitted, now = self.stages, stage.reached - self.clock.start, time.monotonic()
        test, *train = [
            scorer.score(predicted, stages.quickly, stages.metric)
            for scorer, predicted in zip(self.fold.scorers, stage.predictions, strict=True)
        ]
        scored, validation = time.monotonic() - now, stage.predictions[0]
        # Some libraries bin the rows only once they are asked to train.
        preparing = max(self._prepare_time, self.clock.setting_up)
        self.curve[stage.rounds] = FoldScore(
            test, next(iter(train), None), fitted, scored, None, preparing
        )
        if self.problem.keeps_predictions and self.fidelity == 1:
            self._keep(stage.rounds, validation.values)
        if self.problem.keeps_models and stage.trees is not None and self.fold.encoding:
            model = Trained(self.adapter, stage.trees, self.fold.encoding, unit)
            self.curve[stage.rounds].model = model
        if stage.reached > self.clock.deadline:
            return False
        if not stages.patience:
            return True
        objective = self.fold.scorers[0].objective(validation)
        scores = [test[self.problem.scoring.followed(test)], objective]
        return not self._stopping.should_stop(stage.rounds, scores)

    def _keep(self, rounds: int, predicted: np.ndarray) -> None:
        self.curve[rounds].predicted = predicted
        if self.stages.patience and len(self.problem.data.splits) == 1:
            # With no other fold to have a say, only the best round's will be asked for.
            folds = list(self.curve.values())
            best = folds[best_checkpoint([followed_scores(folds, self.problem.scoring)])]
            for fold in folds:
                fold.predicted = fold.predicted if fold is best else None


def _rows_key(recipe: Recipe, fold: int, fidelity: float) -> tuple[Hashable, ...]:
    encoding = recipe.encodes, recipe.view, recipe.adapter.library, recipe.adapter.encoding_key()
    return fold, fidelity, recipe.steps_key, *encoding


def _prepare(problem: Problem, recipe: Recipe, fold: int, fidelity: float) -> PreparedFold:
    make = partial(_fold_rows, problem, recipe, fold, fidelity)
    if recipe.encodes and not problem.data.is_large:
        # Encoded rows outlast a change of the bins. Others are not worth the memory.
        with problem.transformed.borrow(_rows_key(recipe, fold, fidelity), make, fidelity) as kept:
            rows = kept
    else:
        rows = make()
    settings = rows.encoding and rows.encoding.settings
    adapter = recipe.adapter.with_settings(settings) if settings else recipe.adapter
    native = adapter.prepare(rows.training, problem.threads_for(adapter))
    return PreparedFold(native, rows.scorers, rows.target, rows.encoding)


def _fold_rows(problem: Problem, recipe: Recipe, fold: int, fidelity: float) -> FoldRows:
    if recipe.steps is None:
        single = problem.data.is_large and recipe.adapter.reads_single_precision(recipe.encodes)
        train, test = problem.data.fold(fold, fidelity, single)
        if problem.ranks:
            train, test = (
                for_training(train, problem.core),
                without_query_column(test, problem.core),
            )
        return _encode(problem, recipe, train, test)
    target = recipe.target if recipe.steps_see_target else None
    transform = partial(transform_fold, problem, recipe.steps, fold, fidelity, target)
    key = (fold, fidelity, recipe.steps_key)
    with problem.transformed.borrow(key, transform, fidelity) as sides:
        return _encode(problem, recipe, *sides)


def transform_fold(
    problem: Problem, steps: Pipeline, fold: int, fidelity: float, target: Any = None
) -> list[Rows]:
    train, test = problem.data.fold(fold, fidelity)
    train = for_training(train, problem.core) if problem.ranks else train
    with problem.seeded():
        steps = clone(steps)
        y = train.y if target is None else TargetTransform(target, train.y).forward(train.y)
        fitted = replace(train, X=steps.fit_transform(train.X, y))
        # Scoring on training rows goes through `transform`, which a target encoder tells apart.
        # They are taken anew, since a step may have overwritten them, as with copy=False.
        again = problem.data.fold(fold, fidelity)[:1] if problem.scores_training else ()
        return [fitted, *(replace(rows, X=_through(steps, rows.X)) for rows in (test, *again))]


def _through(steps: Pipeline, X: Any) -> Any:
    """`steps.transform` would refuse a last step that keeps no fitted attribute."""
    for _, step in steps.steps:
        X = X if step is None or step == "passthrough" else step.transform(X)
    return X


def _encode(problem: Problem, recipe: Recipe, train: Rows, *watched: Rows) -> FoldRows:
    encoding, starts, target, prefix = None, [], None, problem.core.fit_prefix
    if problem.scores_training and len(watched) == 1:
        watched = (*watched, train)
    classes = np.unique(train.y) if problem.data.classifies else None
    scorers = [StageScorer(problem.scoring, rows, classes) for rows in watched]
    if recipe.target is not None:
        with problem.seeded():
            target = TargetTransform(recipe.target, train.y)
        train = replace(train, y=target.forward(train.y))
        watched = tuple(replace(rows, y=target.forward(rows.y)) for rows in watched)
    pairs = [(rows.X, np.ravel(rows.y)) for rows in (train, *watched)]
    weight = train.fit_params.get(f"{prefix}sample_weight")
    if recipe.encodes:
        encoding = Encoding(recipe.adapter, train.y, recipe.view)
        own = replace(train, fit_params={"sample_weight": weight})
        with sharing(problem.data.shared):
            inputs = [encoding.learn(own, problem.columns, {})]
            inputs += [encoding.input(rows.X) for rows in watched]
        labels = [in_unit(encoding.labels(y), problem.units[0]) for _, y in pairs]
        pairs = [(each.X, y) for each, y in zip(inputs, labels, strict=True)]
        starts = [in_unit(e.start, problem.units[0]) for e in inputs if e.start is not None]
    training = Training(
        *pairs[0],
        weight=None if weight is None else in_unit(np.asarray(weight), problem.units[1]),
        classes=None if classes is None else np.unique(pairs[0][1]),
        watched=pairs[1:],
        group=train.fit_params.get(f"{prefix}group"),
        starts=starts,
    )
    return FoldRows(training, scorers, encoding, target)
