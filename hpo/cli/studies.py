"""`hpo studies`."""

import time
from collections import Counter

from hpo.cli.folder import store_at
from hpo.cli.options import Studies
from hpo.cli.terminal import complain, inert, say
from hpo.data.messages import aligned, count
from hpo.reporting.metric import format_value
from hpo.store.database import Database
from hpo.store.log import StoreError
from hpo.study.functions import load_study
from hpo.study.study import Study
from hpo_strategies import State

HEADER = ["study", "trials", "running", "failed", "direction", "best", "last trial"]


def studies(options: Studies) -> None:
    store = store_at(options.store)
    rows, errors = [], []
    for name in Database(store).names():
        try:
            rows.append(_row(load_study(store, name)))
        except StoreError as error:
            errors.append(error)
    if rows or not errors:
        say(aligned([HEADER, *rows]) if rows else f"{store} holds no studies.")
    # One damaged study hides none of the others.
    for earlier in errors[:-1]:
        complain("error", earlier)
    if errors:
        raise errors[-1]


def _row(study: Study) -> list[str]:
    trials, front = study.trials, study.pareto_front
    states = Counter(trial.state for trial in trials)
    best = format_value(front[0].value) if front else ""
    if front and len(study.directions) > 1:
        best = f"a front of {count(len(front), 'trial')}"
    last = max((trial.ended or trial.started or 0 for trial in trials), default=0)
    return [
        inert(study.name).replace("\n", "\\n"),
        *(f"{n:,}" for n in (len(trials), states[State.RUNNING], states[State.FAILED])),
        ", ".join(study.directions),
        best,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(last)) if last else "",
    ]
