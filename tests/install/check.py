"""Use an installed copy that has no optional library, as a newcomer would.

`make wheel` runs this with the Python of a fresh environment, in a folder outside the checkout.
"""

import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import hpo

ROOT = Path(__file__).resolve().parents[2]
OPTIONAL = ["catboost", "distributed", "lightgbm", "openpyxl", "optuna", "psycopg", "pyarrow"]
SPACE = {"alpha": hpo.Float(0.1, 1)}
X, y = np.arange(40.0).reshape(20, 2), np.arange(20.0)


def command(line):
    program = Path(sys.executable).with_name("hpo")
    return subprocess.run([program, *line.split()], capture_output=True, encoding="utf-8")


def check_installation():
    assert ROOT not in Path(hpo.__file__).parents, "This is the checkout, not an installed copy."
    assert not [name for name in OPTIONAL if find_spec(name)]
    for package in ("hpo", "hpo_spaces", "hpo_strategies"):
        assert Path(find_spec(package).origin).with_name("py.typed").exists(), package
    for name in hpo.__all__:
        getattr(hpo, name)


def check_readme():
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


def check_command_line():
    sys.argv[1:] = ["tumours.csv"]
    runpy.run_path(str(ROOT / "examples" / "write_table.py"))
    for line in (
        "tune tumours.csv --target diagnosis --n-trials 12 --seed 0 --out run",
        "predict run tumours.csv --out predictions.csv",
        "report run",
        "studies run",
    ):
        done = command(line)
        assert done.returncode == 0, done.stderr
    truth, predicted = pd.read_csv("tumours.csv"), pd.read_csv("predictions.csv")
    assert (truth["diagnosis"] == predicted["prediction"]).mean() > 0.9
    assert "pip install lightgbm" in Path("run/report.html").read_text("utf-8")


def check_missing_libraries():
    calls = {
        "optuna": lambda: hpo.minimize(lambda p: 0.0, SPACE, strategy="tpe"),
        "lightgbm": lambda: hpo.BoostingRegressor(library="lightgbm").fit(X, y),
        "catboost": lambda: hpo.BoostingRegressor(library="catboost").fit(X, y),
        "psycopg": lambda: hpo.Study(SPACE, store="postgresql://127.0.0.1:1/studies"),
        "dask": lambda: hpo.SearchCV(Ridge(), SPACE, executor="127.0.0.1:1").fit(X, y),
        "mlflow": hpo.MLflow,
    }
    for library, call in calls.items():
        assert re.search(f"pip install .?{library}", import_error_of(call)), library
    for library, line in {
        "pyarrow": "predict run tumours.csv --out predictions.parquet",
        "openpyxl": "predict run tumours.csv --out predictions.xlsx",
        "optuna-dashboard": "dashboard run",
        "lightgbm": "tune tumours.csv --target diagnosis --model lightgbm --out other",
    }.items():
        done = command(line)
        assert done.returncode == 1, line
        assert f"pip install {library}" in done.stderr, done.stderr


def import_error_of(call):
    try:
        call()
    except ImportError as error:
        return str(error)
    return ""


if __name__ == "__main__":
    for check in (check_installation, check_readme, check_command_line, check_missing_libraries):
        check()
        print(check.__name__, "passed")
