"""Time every public function and command beside a peer, and print the table.

    taskset -c 1 python -m experiments.timings [--rows PATTERN] [--again hpo]

A result that is on file is kept, so a run that was stopped goes on where it was.
"""

import argparse
import gc
import json
import os
import re
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import optuna

from experiments import records
from experiments.timings.measuring import forked, measure
from experiments.timings.rows import ROWS, Row

GROUPS = ("commands", "studies", "tradeoffs", "searches", "files", "plots", "integrations")
PEERS = ("optuna", "scikit-learn", "xgboost", "lightgbm", "catboost", "flaml", "pandas", "skrub")
# The libraries load these on first use, which only the rows of whole processes should pay for.
LATE_IMPORTS = (
    "openpyxl pyarrow.parquet pyarrow.dataset hpo.store.sql sqlalchemy.dialects.sqlite "
    "matplotlib.backends.backend_agg matplotlib.backends.backend_svg"
)
SIDES = ("peer", "hpo")
# A difference that is below either of these counts as none.
FELT_SECONDS, FELT_RATIO = 0.05, 1.15


def key_of(row: Row, side: str) -> dict[str, object]:
    return {"row": row.name, "size": row.size, "side": side}


def find(results: list[dict], row: Row, side: str) -> dict | None:
    return next((r for r in results if key_of(row, side).items() <= r.items()), None)


def run(row: Row, out: Path) -> None:
    pair = row.prepare(row.size)
    for side, work in zip(SIDES, (pair.theirs, pair.ours), strict=True):
        records.once(out, key_of(row, side), partial(forked, partial(measure, pair, work)))


def forget(out: Path, rows: list[Row], sides: list[str]) -> None:
    results = records.read(out)
    stale = [find(results, row, side) for row in rows for side in sides]
    out.write_text("".join(json.dumps(r) + "\n" for r in results if r not in stale))


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def _answer(ours: dict, theirs: dict) -> str:
    if "loss" in ours:
        return f"loss {ours['loss']:.3g} / {theirs['loss']:.3g}"
    if "same" not in ours:
        return ""
    return "same" if np.allclose(ours["same"], theirs["same"], rtol=1e-5) else "**differs**"


def standing(ours: dict, theirs: dict) -> str:
    less, more = sorted((ours["seconds"], theirs["seconds"]))
    if more - less < FELT_SECONDS or more < FELT_RATIO * less:
        return "level"
    return "behind" if ours["seconds"] == more else "ahead"


def line(row: Row, ours: dict, theirs: dict) -> str:
    ratio, is_behind = ours["seconds"] / theirs["seconds"], standing(ours, theirs) == "behind"
    cells = [
        row.name,
        f"{row.size:,} {row.unit}" if row.unit else "",
        row.peer + " (bare)" * row.bare,
        _seconds(ours["seconds"]),
        _seconds(theirs["seconds"]),
        f"**{ratio:.2f}**" if is_behind else f"{ratio:.2f}",
        f"{ours['mib']:.0f} / {theirs['mib']:.0f}",
        _answer(ours, theirs),
    ]
    return f"| {' | '.join(cells)} |"


def print_table(rows: list[Row], out: Path) -> None:
    print("| What | Input | Peer | hpo | Peer's time | Ratio | MiB, hpo / peer | Result |")
    print("|---|---|---|--:|--:|--:|--:|---|")
    results, standings = records.read(out), Counter()
    for row in rows:
        theirs, ours = (find(results, row, side) for side in SIDES)
        if ours and theirs:
            print(line(row, ours, theirs))
            standings[standing(ours, theirs)] += 1
    print("\n" + ", ".join(f"{count} {name}" for name, count in standings.most_common()))


def load_rows() -> None:
    # For the rows with a time budget.
    records.charge_cpu_time()
    hpo = import_module("hpo")
    os.environ |= {"MPLBACKEND": "agg", "PYTHONPATH": os.pathsep.join(sys.path)}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in (*(f"experiments.timings.{group}" for group in GROUPS), *LATE_IMPORTS.split()):
        import_module(name)
    for name in hpo.__all__:
        getattr(hpo, name)
    warnings.simplefilter("ignore")
    # Otherwise each collection would walk, and so copy, all that the imports made.
    gc.freeze()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", help="a pattern for 'name size'")
    parser.add_argument("--again", nargs="+", choices=SIDES, default=[], help="sides to rerun")
    parser.add_argument("--out", type=Path, default=records.RESULTS / "timings.jsonl")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps generated files")
    args = parser.parse_args()
    load_rows()
    out, rows = args.out.resolve(), [r for r in ROWS if re.search(args.rows, f"{r.name} {r.size}")]
    forget(out, rows, args.again)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(args.inputs or scratch)
        for row in rows:
            if not all(find(records.read(out), row, side) for side in SIDES):
                # Its traceback is printed, and the next run tries it again.
                with suppress(ChildProcessError):
                    forked(partial(run, row, out))
    print(records.versions(*PEERS), end="\n\n")
    print_table(rows, out)


if __name__ == "__main__":
    main()
