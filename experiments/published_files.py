"""Check the reading of published CSV files against the `index.csv` beside them.

    python -m experiments.published_files FOLDER [--verbose] [--tune N_TRIALS]

With --tune, each file also goes through `hpo tune` and `hpo predict`, whole and in part.
The index has the columns file, target, rows and task, and the `|`-separated lists classes,
must_be_numeric, identifier_columns and date_columns.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hpo
from experiments.command_line import run, tune
from hpo.tables import Schema, Table, plan_validation, read_table


def differences(table: Table, path: Path, entry: dict[str, str]) -> list[str]:
    def listed(key: str) -> set[str]:
        return set(filter(None, entry[key].split("|")))

    def of_kind(kind: str) -> set[str]:
        return {name for name, found in table.schema.kinds.items() if found == kind}

    # A year that never changes is a constant, and still part of the date.
    constant_pieces = of_kind("constant") & set(table.schema.time_columns)
    again = Schema.from_json(table.schema.to_json()).read(path)
    checks = {
        "rows": (len(table.X), int(entry["rows"])),
        "task": (table.schema.task, entry["task"]),
        "classes": (set(map(str, table.schema.classes)), listed("classes")),
        "numbers": (of_kind("number") & listed("must_be_numeric"), listed("must_be_numeric")),
        "identifiers": (of_kind("identifier"), listed("identifier_columns")),
        "dates": (of_kind("date") | constant_pieces, listed("date_columns")),
        "same through the saved schema": (again.X.equals(table.X), True),
    }
    return [f"{key}: {got}, expected {want}" for key, (got, want) in checks.items() if got != want]


def tune_and_predict(table: Table, path: Path, n_trials: int, out: Path) -> list[str]:
    summary = tune(path, str(table.schema.target), out, "--n-trials", n_trials, "--seed", 0)
    print(*summary["result"]["verdict"], sep="\n")
    # A few rows from the middle, under the file's own title and header, byte for byte.
    lines, kept = path.read_bytes().splitlines(keepends=True), slice(50, 60)
    chosen = [*range(table.lines[0] - 1), *(table.lines[kept] - 1)]
    (out / "part.csv").write_bytes(b"".join(lines[index] for index in chosen))
    found = []
    for source in (path, out / "part.csv"):
        run("predict", out, source, "--out", out / "predictions.csv")
        found.append(pd.read_csv(out / "predictions.csv").drop(columns="line", errors="ignore"))
    whole, part = found
    same = whole[kept].reset_index(drop=True)
    numbers, texts = same.select_dtypes("float"), same.select_dtypes(exclude="float")
    gap = np.abs(part[list(numbers)] - numbers).max(axis=None)
    print(f"Largest gap between part and whole: {gap:.1g}")
    checks = {
        "the saved schema differs": hpo.load_model(out).schema == table.schema,
        "rows are lost": summary["data"]["rows"] == len(whole) == len(table.X),
        "labels changed": not table.schema.classes
        or set(whole["prediction"]) <= set(table.schema.classes),
        "a part gets other labels": part[list(texts)].equals(texts),
        "a part gets other numbers": np.allclose(part[list(numbers)], numbers, rtol=1e-9, atol=0),
    }
    return [fault for fault, holds in checks.items() if not holds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print the notes and the plan")
    parser.add_argument("--tune", type=int, metavar="N_TRIALS")
    arguments = parser.parse_args()
    with (arguments.folder / "index.csv").open(encoding="utf-8", newline="") as file:
        entries = list(csv.DictReader(file))
    right = 0
    for entry in entries:
        path = arguments.folder / entry["file"]
        table = read_table(path, entry["target"])
        wrong = differences(table, path, entry)
        if arguments.tune:
            with tempfile.TemporaryDirectory() as out:
                wrong += tune_and_predict(table, path, arguments.tune, Path(out))
        right += not wrong
        print(f"{entry['file']}: {'; '.join(wrong) or 'right'}")
        if arguments.verbose:
            print(*(f"  {n}" for n in (*table.notes, plan_validation(table).description)), sep="\n")
    print(f"{right} of {len(entries)} right")
    return int(right < len(entries))


if __name__ == "__main__":
    sys.exit(main())
