"""Time and peak memory of `read_table` beside `pandas.read_csv` on a large clean file.

    python -m experiments.reading [--rows 200000] [--repeats 3]

Each measurement runs in a fresh process. Time is CPU time after the imports, and memory is the
growth of the peak resident size over them (Linux).
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hpo.tables import Schema, read_table

READERS = {
    "pandas.read_csv": pd.read_csv,
    "read_table": lambda path: read_table(path, "target"),
    "Schema.read": lambda path: Schema.from_json(path.with_suffix(".json").read_text()).read(path),
}


def write_table(path: Path, n_rows: int) -> None:
    """Write 50 columns: an identifier, a date, 30 floats, 9 integers, 8 categories, a target."""
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(np.sort(rng.integers(0, 2000, n_rows)), unit="D")
    columns = {
        "id": [f"C{i:07d}" for i in range(n_rows)],
        "date": pd.Timestamp("2020-01-01") + days,
    }
    columns |= {f"x{i}": rng.normal(0, 100, n_rows).round(4) for i in range(30)}
    columns |= {f"n{i}": rng.integers(0, 1000, n_rows) for i in range(9)}
    columns |= {f"c{i}": rng.choice(["north", "south", "east", "west"], n_rows) for i in range(8)}
    pd.DataFrame(columns | {"target": rng.choice(["yes", "no"], n_rows)}).to_csv(path, index=False)
    path.with_suffix(".json").write_text(read_table(path, "target").schema.to_json())


def measure(reader: str, path: Path) -> None:
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    READERS[reader](path)
    seconds = time.process_time() - start
    print(seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)


def run(*arguments: object) -> list[float]:
    command = [sys.executable, "-m", "experiments.reading", *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        step, path = arguments.step[0], Path(arguments.step[1])
        return write_table(path, arguments.rows) if step == "write" else measure(step, path)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        # A child inherits its parent's peak size, so the parent never holds the table.
        run("--rows", arguments.rows, "--step", "write", path)
        print(f"{arguments.rows:,} rows x 50 columns, {path.stat().st_size / 2**20:.0f} MiB")
        for reader in READERS:
            runs = [run("--step", reader, path) for _ in range(arguments.repeats)]
            seconds, memory = np.median(runs, axis=0)
            print(f"{reader:16} {seconds:5.2f} s {memory:5.0f} MiB")


if __name__ == "__main__":
    main()
