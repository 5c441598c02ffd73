"""Check the reading of published CSV files against the `index.csv` beside them.

    python -m experiments.published_files FOLDER [--verbose]

The index has the columns file, target, rows and task, and the `|`-separated lists classes,
must_be_numeric, identifier_columns and date_columns.
"""

import argparse
import csv
import sys
from pathlib import Path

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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print the notes and the plan")
    arguments = parser.parse_args()
    with (arguments.folder / "index.csv").open(encoding="utf-8", newline="") as file:
        entries = list(csv.DictReader(file))
    right = 0
    for entry in entries:
        path = arguments.folder / entry["file"]
        table = read_table(path, entry["target"])
        wrong = differences(table, path, entry)
        right += not wrong
        print(f"{entry['file']}: {'; '.join(wrong) or 'right'}")
        if arguments.verbose:
            print(*(f"  {n}" for n in (*table.notes, plan_validation(table).description)), sep="\n")
    print(f"{right} of {len(entries)} right")
    return int(right < len(entries))


if __name__ == "__main__":
    sys.exit(main())
