"""Results on disk, one JSON line a run, so that a benchmark resumes where it stopped."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def frame(path: Path) -> pd.DataFrame:
    return pd.DataFrame(read(path))


def once(path: Path, key: dict[str, Any], run: Callable[[], dict[str, Any]]) -> None:
    """Append `key` and the result of `run`, unless the file already holds that key."""
    if any(key.items() <= record.items() for record in read(path)):
        return
    record = key | run()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(record) + "\n")
    print(key, flush=True)


def versions(*packages: str) -> str:
    """Part of a run's key: a peer runs again only when one of its packages changes."""
    return " ".join(f"{package}=={version(package)}" for package in packages)


def commit() -> str:
    """Part of the key of our own runs: the last commit that changed the product."""
    command = ["git", "log", "-1", "--format=%h", "--", "hpo", "spaces", "strategies"]
    return subprocess.check_output(command, cwd=RESULTS.parent.parent, text=True).strip()


def charge_cpu_time() -> None:
    """Make the clocks count this process's CPU seconds, so that other load cannot slow a search.

    It must come before the first use of hpo or a peer, and keeps hpo to one core.
    """
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    time.monotonic = time.perf_counter = time.process_time
    now = time.time()
    time.time = lambda: now + time.process_time()


def calibrate() -> float:
    """CPU seconds for a fixed fit. Timed runs compare only where this figure is alike."""
    import xgboost

    rows = np.random.default_rng(0).normal(size=(4000, 20))
    start = time.process_time()
    xgboost.XGBRegressor(n_estimators=30, n_jobs=1).fit(rows, rows[:, 0] * rows[:, 1])
    return round(time.process_time() - start, 4)
