"""`hpo compare`."""

from pathlib import Path
from typing import Any

import numpy as np

from hpo import comparison
from hpo.cli.options import Compare
from hpo.cli.task import TableTask, automl_for, read_task
from hpo.cli.terminal import say
from hpo.data.files import write_text
from hpo.data.messages import aligned
from hpo.estimators.automl import FAMILY_NAMES
from hpo.estimators.automl.judging import AutoScoring
from hpo.study.seeds import as_seed
from hpo.tables import ValidationPlan
from hpo_spaces import Space, as_space


def compare(options: Compare) -> None:
    out = options.out and options.out.expanduser()
    if out and (out.exists() or not out.parent.is_dir()):
        raise ValueError(f"--out {out} must be a new file in a folder that exists.")
    if options.model == "auto":
        raise ValueError(f"--model must name one family here: {', '.join(FAMILY_NAMES)}.")
    task, seed = read_task(options), as_seed(options.seed)
    plan = task.plan(seed, test_size=0)
    estimator, space = automl_for(task, options).search_for(options.model, task.table.X, task.y)
    task.show()
    setting = (
        f"Tuning {options.model} with seed {seed}: {options.repeats} runs of {options.n_trials} "
        f"trials for each strategy, on {len(plan.splits)} folds."
    )
    say(setting)
    names = options.strategies and [name.strip() for name in options.strategies.split(",")]
    try:
        found = comparison.compare(
            estimator,
            space if options.space is None else _own_space(options.space, estimator),
            task.table.X,
            # A logarithmic error is the squared error of the logarithms.
            np.log1p(task.y) if task.objective.is_log else task.y,
            strategies=names or None,
            n_trials=options.n_trials,
            repeats=options.repeats,
            scoring=_scoring(task, plan, estimator),
            cv=plan.splits,
            sample_weight=task.table.weights,
            trial_timeout=options.trial_timeout,
            n_jobs=options.n_jobs,
            isolate=True,
            executor=options.scheduler,
            random_state=seed,
        )
    except KeyboardInterrupt as interrupt:
        if hasattr(interrupt, "comparison"):
            _show(interrupt.comparison, task)
        raise
    _show(found, task)
    if out:
        from hpo.reporting.report import comparison_page

        title = f"Search strategies on {options.data.name}"
        page = comparison_page(
            title, [found.verdict, task.describe(), setting], found.rows(), found.plot
        )
        write_text(out, page)
        say(f"Wrote {out}.")


def _own_space(path: Path, estimator: Any) -> Space:
    """The file has the library's names, as for `hpo tune`, and the library may be wrapped."""
    description, known = as_space(path.expanduser()).describe(), estimator.get_params()
    for column in description["columns"]:
        if (nested := f"estimator__{column['name']}") in known:
            column["name"] = nested
    return Space.from_description(description)


def _scoring(task: TableTask, plan: ValidationPlan, estimator: Any) -> Any:
    """scikit-learn's scorers of probabilities refuse a fold that lacks a class. AutoML's do not."""
    sides = (rows for split in plan.splits for rows in split)
    if task.labels and any(len(np.unique(task.y[rows])) < len(task.labels) for rows in sides):
        return AutoScoring(estimator, task.metric.scorer, classifies=True).scorer
    return task.metric.scorer.replace("_log", "") if task.objective.is_log else task.metric.scoring


def _show(found: comparison.Comparison, task: TableTask) -> None:
    # The scorer may have been a function, which has no name to show.
    found.metric = task.metric
    say()
    say(aligned(found.rows()))
    say(f"\n{found.verdict}")
