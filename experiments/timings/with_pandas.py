"""The generated export read by someone who knows its columns, into the features that hpo makes."""

from pathlib import Path

import numpy as np
import pandas as pd


def read(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".xlsx":
        return pd.read_excel(path)
    # To convert afterwards is faster than dtype=, parse_dates= or engine="pyarrow".
    return pd.read_csv(path)


def features(table: pd.DataFrame) -> pd.DataFrame:
    stamps = table["date"]
    stamps = stamps if stamps.dtype.kind == "M" else pd.to_datetime(stamps, format="ISO8601")
    date = stamps.dt
    parts = {"days": (stamps - pd.Timestamp(0)).dt.days, "year": date.year}
    parts |= {"month": date.month, "day": date.day, "weekday": date.day_of_week}
    parts["day of year"] = date.day_of_year
    angle = 2 * np.pi * parts["day of year"] / 365.25
    parts |= {"season sine": np.sin(angle), "season cosine": np.cos(angle)}
    columns = {f"date ({part})": values for part, values in parts.items()}
    for name, column in table.drop(columns=["id", "date", "target"]).items():
        columns[name] = column.astype("category") if column.dtype == "str" else column
    return pd.DataFrame(columns, copy=False)
