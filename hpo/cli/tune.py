"""`hpo tune`: search, check on held-back rows, refit on all rows, and report."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hpo.boosting.threads import fitting_on
from hpo.cli.checking import check
from hpo.cli.folder import HELD_BACK, REPORT, SPLITS, Folder, Summary, store_of
from hpo.cli.options import Tune
from hpo.cli.progress import live_progress
from hpo.cli.report import write_page
from hpo.cli.resuming import as_begun, settings_for
from hpo.cli.task import TableTask, automl_for, read_task
from hpo.cli.terminal import complain, say
from hpo.data import folds
from hpo.data.files import MODEL_FILE
from hpo.data.messages import aligned, count
from hpo.estimators.automl.ensemble import Ensemble, fit_copy
from hpo.estimators.automl.estimators import fit_within
from hpo.estimators.automl.leaderboard import derived_columns
from hpo.estimators.saved import TableModel, save_model
from hpo.evaluation.problem import _predict_time
from hpo.models.families import weight_params
from hpo.planning.costs import Reserve
from hpo.reporting import answer
from hpo.reporting.metric import format_value
from hpo.study.budget import Budget
from hpo.study.seeds import DrawnSeed
from hpo.tables import ValidationPlan
from hpo.workers import count_workers, usable_cores

DEFAULT_SECONDS = 60.0
# Kept back from the search for feature influence and the report.
CLOSING_SECONDS, CLOSING_SHARE = 2.0, 0.03
TIMED_ROWS = 1000
FEWER_FOLDS = "For a table of this size and this budget, the search ran {} of those folds."


def tune(options: Tune) -> None:
    seconds = options.time_budget
    if seconds is None and options.n_trials is None:
        seconds = DEFAULT_SECONDS
    budget = Budget(options.n_trials, seconds, options.trial_timeout)
    budget.started = options.started
    task, folder = read_task(options), Folder(options.out)
    search = automl_for(task, options)
    with folder.locked():
        earlier = folder.earlier_run()
        task = as_begun(task, earlier)
        settings = settings_for(options, task, folder, earlier)
        plan = _plan(task, folder, settings["seed"], earlier)
        task.show()
        say(plan.description)
        say(f"{'Resuming' if earlier else 'Starting'} the run in {folder.path}.")
        summary = (earlier or {}) | {"data": _describe(task, options, plan), "settings": settings}
        search.set_params(
            strategy=options.strategy,
            cv=plan.splits,
            random_state=DrawnSeed(settings["seed"]) if options.seed is None else options.seed,
            store=store_of(folder, settings, options.store),
            name=settings["name"],
            max_predict_time=settings.get("max_predict_time"),
        )
        with _recorded(folder, summary, search, earlier):
            folder.write(SPLITS, lambda path: path.write_bytes(_packed(plan)))
            summary["data"]["validation"] = _search(search, task, plan, budget).description
            say("Checking on the held-back rows, then refitting on all rows.")
            with _limited_to(options.n_jobs) as cores:
                result, held_back = check(search, task, plan, budget, cores)
                model = _refitted(search, task)
            folder.write(MODEL_FILE, lambda path: save_model(model, path))
            folder.write(HELD_BACK, lambda path: np.savez(path, **held_back))
            summary["result"] = result | _about(model, task, folder)
        _show(summary)
        write_page(folder, summary, search.study_, folder / REPORT)
    say(f"\nModel:  {folder / MODEL_FILE}\nReport: {folder / REPORT}")
    if budget.is_overrun:
        complain(
            "note",
            f"This took {budget.elapsed():.0f} s, over the budget of {seconds:g} s. One trial, the "
            "check, the refit and the report always finish.",
        )


def _plan(task: TableTask, folder: Folder, seed: int, earlier: Summary | None) -> ValidationPlan:
    if earlier is None or not (folder / SPLITS).exists():
        return task.plan(seed)
    # The seed alone might give other rows after an upgrade, and the search has seen the old ones.
    (train, test), *splits = folds.unpack((folder / SPLITS).read_bytes())
    description = earlier["data"]["validation"].partition(FEWER_FOLDS.partition("{")[0])[0]
    return ValidationPlan(train, test, splits, description.strip())


def _packed(plan: ValidationPlan) -> bytes:
    return folds.pack([(plan.train, plan.test), *plan.splits])


def _describe(task: TableTask, options: Tune, plan: ValidationPlan) -> dict[str, Any]:
    schema = task.table.schema
    return {
        "file": options.data.name,
        "path": str(options.data.expanduser().resolve()),
        "rows": len(task.y),
        "target": schema.target,
        "task": schema.task,
        "labels": list(task.labels),
        "description": task.describe(),
        "validation": plan.description,
        "notes": task.table.notes,
        "columns": schema.rows(),
    }


@contextmanager
def _recorded(
    folder: Folder, summary: Summary, search: Any, earlier: Summary | None
) -> Iterator[None]:
    """Keep the summary's status true, however the run ends."""

    def record(status: str) -> None:
        summary["status"] = status
        folder.write_summary(summary)

    def scored() -> int:
        return sum(t.can_win for t in search.study_.trials) if hasattr(search, "study_") else 0

    record("running")
    try:
        yield
    except KeyboardInterrupt:
        record("interrupted")
        say(_how_to_go_on(search, summary, folder))
        raise
    except Exception as error:
        # The first error is the one to report, and it may be that the disk or the store is gone.
        with suppress(Exception):
            if earlier is not None and not hasattr(search, "study_"):
                # The command was refused before it changed the run.
                folder.write_summary(earlier)
            else:
                record("failed")
            if earlier is None and not scored():
                folder.discard()
        if str(error).startswith("No trial predicts within max_predict_time="):
            reason = str(error).replace("max_predict_time=", "--max-predict-time ")
            raise ValueError(reason.removesuffix(" The trials are in study_.")) from None
        cause, is_changed, _ = str(error).partition(" Pass another name=")
        if is_changed:
            # The study's remedies are arguments that this command does not have.
            raise ValueError(
                f"{cause} Name another --out, and another --store if you gave one."
            ) from None
        raise
    record("finished")


def _how_to_go_on(search: Any, summary: Summary, folder: Folder) -> str:
    resume = "Run the same command to resume"
    if not hasattr(search, "best_single_score_"):
        return f"\n{resume}."
    metric, trials = answer.metric_of_run(summary), int(search.leaderboard_["trials"].sum())
    best = format_value(metric.shown(search.best_single_score_))
    return (
        f"\n{count(trials, 'trial')} kept in {folder.path}; the best has {metric.label} {best} in "
        f"cross-validation. {resume}, or add --n-trials {trials} to finish with these."
    )


def _search(search: Any, task: TableTask, plan: ValidationPlan, budget: Budget) -> ValidationPlan:
    rows = task.rows(plan.train)
    closing = CLOSING_SECONDS + CLOSING_SHARE * (budget.time_budget or 0)
    reserve = Reserve([1.0, len(task.y) / len(plan.train)], untuned_fits=1, seconds=closing)
    with live_progress(task.trials_metric, budget) as on_trial:
        search.set_params(callbacks=[on_trial])
        may_drop = folds.has_many_groups(task.table.groups, len(plan.splits))
        fit_within(search, (rows.X, rows.y, rows.fit_params), budget, reserve, may_drop)
    if (count_run := len(search.splits_)) < len(plan.splits):
        plan = replace(plan, description=f"{plan.description} {FEWER_FOLDS.format(count_run)}")
        say(FEWER_FOLDS.format(count_run))
    return plan


@contextmanager
def _limited_to(n_jobs: int) -> Iterator[int]:
    """Gives the number of cores, to which fits and predictions in this process keep."""
    cores = min(count_workers(n_jobs), usable_cores())
    # To name every core would overrule a lower OMP_NUM_THREADS.
    with threadpool_limits(cores if cores < usable_cores() else None), fitting_on(cores):
        yield cores


def _refitted(search: Any, task: TableTask) -> TableModel:
    best, table = search.best_estimator_, task.table
    model = fit_copy(best, table.X, task.y, weight_params(best, table.weights))
    return TableModel(table.schema, model, task.labels)


def _about(model: TableModel, task: TableTask, folder: Folder) -> dict[str, Any]:
    """The time is without that of reading a file, as `max_predict_time` is."""
    rows = task.table.X.iloc[:TIMED_ROWS]
    # The refit on all rows has found its own derived columns.
    is_ensemble = isinstance(model.estimator, Ensemble)
    members = model.estimator.estimators_ if is_ensemble else [model.estimator]
    return {
        "model_bytes": (folder / MODEL_FILE).stat().st_size,
        "predict_time": _predict_time(model.estimator, rows),
        "timed_rows": len(rows),
        "derived_columns": derived_columns(members),
    }


def _show(summary: Summary) -> None:
    say()
    say(aligned(answer.leaderboard_rows(summary)))
    say()
    say(aligned(answer.score_rows(summary)))
    say()
    for sentence in summary["result"]["verdict"] + answer.about_model(summary["result"]):
        say(sentence)
