"""Trials as a table."""

from typing import Any

import numpy as np
import pandas as pd

from hpo_strategies import State, Trial

FACTS = ["fidelity", "cost", "started", "ended", "error"]


def trials_frame(trials: list[Trial], objectives: int) -> pd.DataFrame:
    columns: dict[str, Any] = {"number": [trial.number for trial in trials]}
    columns["state"] = [trial.state.value for trial in trials]
    names = ["value"] if objectives == 1 else [f"value_{index}" for index in range(objectives)]
    columns.update(zip(names, _numbers([t.values for t in trials], objectives).T, strict=True))
    if count := max((len(trial.constraints) for trial in trials), default=0):
        constraints = _numbers([trial.constraints for trial in trials], count).T
        columns |= {f"constraint_{index}": column for index, column in enumerate(constraints)}
        columns["feasible"] = [t.state == State.COMPLETE and t.feasible for t in trials]
    if any(trial.steps for trial in trials):
        columns["last_step"] = [trial.steps[-1][0] if trial.steps else None for trial in trials]
    columns |= {name: [getattr(trial, name) for trial in trials] for name in FACTS}
    for name in ("started", "ended"):
        columns[name] = pd.to_datetime(np.array(columns[name], dtype=float), unit="s", utc=True)
    params = pd.DataFrame([trial.params for trial in trials], index=range(len(trials)))
    return pd.concat([pd.DataFrame(columns), params.add_prefix("param_")], axis=1)


def _numbers(rows: list[tuple[float, ...]], width: int) -> np.ndarray:
    padded = [(*row, *[np.nan] * (width - len(row))) for row in rows]
    return np.array(padded, dtype=float).reshape(len(rows), width)
