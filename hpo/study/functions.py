"""The short ways to run a study and to open one."""

import inspect
from typing import Any

from hpo.store.log import Location
from hpo.study.front import as_directions
from hpo.study.identity import describe_objective
from hpo.study.objective import Objective
from hpo.study.study import Study
from hpo_spaces import Space
from hpo_strategies import Strategy


def minimize(objective: Objective, space: Any, **options: Any) -> Study:
    """Search for the params that give the lowest `objective(params)`.

    Takes the options of `Study` (strategy, random_state, store, name, warm_start and so on) and
    of `Study.optimize` (n_trials, time_budget, n_jobs, executor, patience, callbacks and so on),
    and `enqueue`, a list of configurations to try first. For several objectives, `directions`
    lists one for each, and begins with "minimize".
    """
    return _search(objective, space, "minimize", options)


def maximize(objective: Objective, space: Any, **options: Any) -> Study:
    """Like `minimize`, for the highest value."""
    return _search(objective, space, "maximize", options)


def _search(objective: Objective, space: Any, direction: str, options: dict[str, Any]) -> Study:
    first = options.pop("enqueue", ())
    of_study = set(inspect.signature(Study).parameters) - {"space", "direction"}
    of_run = set(inspect.signature(Study.optimize).parameters) - {"self", "objective"}
    if unknown := options.keys() - of_study - of_run:
        known = ", ".join(sorted({*of_study, *of_run, "enqueue"}))
        raise TypeError(f"{direction}() has no option {min(unknown)!r}. It takes {known}.")
    # Stated at once, so that a study which refuses the objective keeps its space as well.
    source = describe_objective(objective, in_full=options.get("store") is not None)
    options["identity"] = {**(options.get("identity") or {}), **source}
    given = options.get("directions")
    options["directions"] = as_directions(direction if given is None else None, given)
    if (first_direction := options["directions"][0]) != direction:
        raise ValueError(
            f"{direction}() was given directions that begin with {first_direction!r}. Call "
            f"hpo.{first_direction}, which goes with the first objective."
        )
    study = Study(space, **{k: options[k] for k in options.keys() & of_study})
    for params in first:
        study.enqueue(params)
    return study.optimize(objective, **{k: options[k] for k in options.keys() & of_run})


def load_study(
    store: Location, name: str | None = None, *, strategy: str | Strategy = "surrogate"
) -> Study:
    """Open a stored study. The name may be left out if the store holds only one.

    Choices that are not plain values come back as labels. To get your own objects, open the
    study with `Study(space, store=..., name=...)`.
    """
    from hpo.store.database import Database
    from hpo.store.sql import SqlStore

    if store is None:
        raise ValueError("load_study needs the path or URL of a store.")
    database = Database(store, create=False)
    names = database.names()
    name = names[0] if name is None and len(names) == 1 else name
    if name is None or name not in names:
        raise ValueError(
            f"The store {database.label} holds the studies {names}. Pass one as name=."
        )
    stored = SqlStore(database, name)
    stored.read_header()
    header = stored.header
    kept = {key: header[key] for key in header.keys() & {"directions", "noisy", "racing"}}
    space = Space.from_description(header["space"])
    return Study(space, strategy=strategy, store=store, name=name, **kept)
