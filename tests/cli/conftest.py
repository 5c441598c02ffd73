import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpo.cli.main import main

MARKUP = "<script>document.title='run'</script>"
FORMULA, DOLLARS, TAGS = "=1+1", r"$\bad{$", "[bold]x[/]"
QUICK = ("--model", "linear", "--n-jobs", 1)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one line that a failed command prints."""
        assert self.status != 0
        [line] = self.err.splitlines()
        return line


def hpo_command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(list(map(str, arguments)))
    return Outcome(status, out.getvalue(), err.getvalue())


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


@dataclass
class Tuned:
    rows: pd.DataFrame
    data: Path
    folder: Path
    outcome: Outcome


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """An unseeded run on a table whose names and labels would run as code if they could."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "customer_id": [f"C{number:04}" for number in rng.permutation(400)],
            MARKUP: rng.normal(size=400).round(3),
            DOLLARS: rng.normal(size=400).round(3),
            TAGS: rng.choice(["Köln", "\x1b[2JBonn", "東京"], 400),
        }
    )
    # The seed is drawn anew each time, so the verdict must be plain on any 80 held-back rows:
    # the classes lie well apart, and no row is on the wrong side.
    is_positive = np.arange(400) % 3 == 0
    rows[MARKUP] = (np.where(is_positive, 1.5, -0.75) + rng.uniform(-0.7, 0.7, 400)).round(3)
    rows["<b>y</b>"] = np.where(is_positive, FORMULA, "stay<img src=x>")
    root = tmp_path_factory.mktemp("tuned")
    rows.to_csv(data := root / "customers.csv", index=False)
    arguments = ("--target", "<b>y</b>", "--n-trials", 10, "--out", root / "run", *QUICK)
    outcome = hpo_command("tune", data, *arguments)
    assert outcome.status == 0, outcome.err
    return Tuned(rows, data, root / "run", outcome)
