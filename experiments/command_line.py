"""Run the `hpo` command in this process, which spares an experiment the imports."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from hpo.cli.main import main


def run(*arguments: object) -> None:
    with redirect_stdout(io.StringIO()):
        if status := main(list(map(str, arguments))):
            raise SystemExit(status)


def tune(data: Path, target: str, out: Path, *options: object) -> dict[str, Any]:
    """Return the run's summary."""
    run("tune", data, "--target", target, "--out", out, *options)
    return json.loads((out / "summary.json").read_text(encoding="utf-8"))
