"""The generated export read by someone who knows its columns, into the features that hpo makes."""

from pathlib import Path

import pandas as pd

CATEGORIES = dict.fromkeys(["target", *(f"c{index}" for index in range(10))], "category")


def read(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".xlsx":
        return pd.read_excel(path)
    return pd.read_csv(path, dtype=CATEGORIES, parse_dates=["date"], date_format="ISO8601")


def features(table: pd.DataFrame) -> pd.DataFrame:
    date = table["date"].dt
    parts = {"days": (table["date"] - pd.Timestamp(0)).dt.days, "year": date.year}
    parts |= {"month": date.month, "day": date.day, "weekday": date.day_of_week}
    columns = {f"date ({part})": values for part, values in parts.items()}
    for name, column in table.drop(columns=["id", "date", "target"]).items():
        columns[name] = column.astype("category") if name in CATEGORIES else column
    return pd.DataFrame(columns, copy=False)
