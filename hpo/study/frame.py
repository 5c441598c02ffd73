"""Trials as a table."""

import numpy as np
import pandas as pd

from hpo_strategies import State, Trial

FACTS = ["fidelity", "cost", "started", "ended", "error"]


def trials_frame(trials: list[Trial], objectives: int) -> pd.DataFrame:
    frame = pd.DataFrame({"number": [trial.number for trial in trials]})
    frame["state"] = [trial.state.value for trial in trials]
    names = ["value"] if objectives == 1 else [f"value_{index}" for index in range(objectives)]
    frame[names] = _numbers([trial.values for trial in trials], objectives)
    if count := max((len(trial.constraints) for trial in trials), default=0):
        names = [f"constraint_{index}" for index in range(count)]
        frame[names] = _numbers([trial.constraints for trial in trials], count)
        frame["feasible"] = [trial.state == State.COMPLETE and trial.feasible for trial in trials]
    if any(trial.steps for trial in trials):
        frame["last_step"] = [trial.steps[-1][0] if trial.steps else None for trial in trials]
    frame = frame.assign(**{name: [getattr(trial, name) for trial in trials] for name in FACTS})
    for name in ("started", "ended"):
        frame[name] = pd.to_datetime(frame[name].astype(float), unit="s", utc=True)
    params = pd.DataFrame([trial.params for trial in trials], index=frame.index)
    return frame.join(params.add_prefix("param_"))


def _numbers(rows: list[tuple[float, ...]], width: int) -> np.ndarray:
    padded = [(*row, *[np.nan] * (width - len(row))) for row in rows]
    return np.array(padded, dtype=float).reshape(len(rows), width)
