"""Whether a command goes on with the run in its folder, and with which seed and study."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpo.cli.folder import Folder, Summary
from hpo.cli.options import Tune
from hpo.cli.task import TableTask
from hpo.data.dates import SEASONS
from hpo.data.features import feature_name
from hpo.estimators.descriptions import describe_data
from hpo.store.engines import as_url
from hpo.store.log import StoreError
from hpo.store.passwords import without_password
from hpo.study.functions import load_study
from hpo.study.identity import changed_parts
from hpo.study.seeds import as_seed
from hpo_spaces.plain import digest


def settings_for(
    options: Tune, task: TableTask, folder: Folder, earlier: Summary | None
) -> Summary:
    """Budgets, the strategy, the space and the workers may change from one call to the next."""
    table = task.table
    ties = {"weights": table.weights, "times": table.times, "groups": table.groups}
    stated: dict[str, Any] = {
        "target": table.schema.target,
        "data": describe_data(table.X, task.y, ties),
        "metric": task.metric.scorer,
        "model": options.model,
        "seed": options.seed,
        "store": options.store and _public(options.store),
    }
    if options.max_predict_time:
        stated["max_predict_time"] = options.max_predict_time
    if earlier is not None:
        # A run keeps its rows, also where the version that began it saw no time order.
        undated = not options.time_column and describe_data(table.X, task.y, ties | {"times": None})
        if undated == earlier["settings"]["data"]:
            stated["data"] = undated
        _refuse_changes({"max_predict_time": None} | earlier["settings"], stated, folder)
        return earlier["settings"] | {"strategy": options.strategy}
    name, seed = "tune", options.seed
    if options.store:
        # The same command on another machine then joins this study.
        name = f"tune-{digest(repr(stated | {'store': None}))}"
        seed = _stored_seed(options.store, name) if seed is None else seed
    chosen = {"seed": as_seed(seed), "name": name, "strategy": options.strategy, "seasons": True}
    chosen["trials_metric"] = task.trials_metric.scorer
    return stated | chosen | {"store": stated["store"] or None}


def as_begun(task: TableTask, earlier: Summary | None) -> TableTask:
    """A run that began before dates had seasons goes on with the features that its trials had."""
    if earlier is None or earlier["settings"].get("seasons"):
        return task
    table, schema = task.table, task.table.schema
    added = [feature_name(c.name, p) for c in schema.columns for p in c.parts if p in SEASONS]
    columns = [
        replace(c, parts=tuple(p for p in c.parts if p not in SEASONS)) for c in schema.columns
    ]
    schema = replace(schema, columns=tuple(columns))
    return replace(task, table=replace(table, schema=schema, X=table.X.drop(columns=added)))


def _public(store: str) -> str:
    # A mistyped address is refused before it can be taken for a path and written down.
    as_url(store)
    return without_password(store) if "://" in store else str(Path(store).expanduser().resolve())


def _refuse_changes(stored: dict[str, Any], stated: dict[str, Any], folder: Folder) -> None:
    given = {name: value for name, value in stated.items() if value not in (None, "")}
    if changed := changed_parts(stored, given):
        details = "; ".join(f"{key} was {stored[key]} and is now {given[key]}" for key in changed)
        raise ValueError(
            f"{folder.path} holds another run: {details}. Name another --out, or "
            "repeat that run's file and options to resume it."
        )


def _stored_seed(store: str, name: str) -> int | None:
    try:
        return load_study(store, name).seed
    except (ValueError, FileNotFoundError):
        return None
    except StoreError as error:
        # An empty database has no cause. To meet a server that is away twice is to wait twice.
        if error.__cause__:
            raise
        return None
