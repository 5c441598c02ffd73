"""Trials as a table."""

import pandas as pd

from hpo_strategies import Trial

COLUMNS = ["number", "state", "value", "fidelity", "cost", "started", "ended", "error"]


def trials_frame(trials: list[Trial]) -> pd.DataFrame:
    frame = pd.DataFrame({name: [getattr(trial, name) for trial in trials] for name in COLUMNS})
    frame["state"] = [trial.state.value for trial in trials]
    frame["value"] = frame["value"].astype(float)
    for name in ("started", "ended"):
        frame[name] = pd.to_datetime(frame[name].astype(float), unit="s", utc=True)
    params = pd.DataFrame([trial.params for trial in trials], index=frame.index)
    return frame.join(params.add_prefix("param_"))
