"""`hpo report`."""

from pathlib import Path
from typing import Any

import numpy as np

from hpo.cli.folder import HELD_BACK, REPORT, Folder, Summary, store_at, store_of
from hpo.cli.options import Report
from hpo.cli.terminal import say
from hpo.data.files import write_text
from hpo.reporting.report import run_page, write_report
from hpo.store.log import ReadOnly, StoreError
from hpo.store.passwords import MASK
from hpo.study.functions import load_study
from hpo.study.study import Study


def report(options: Report) -> None:
    folder = Folder(Path(options.source))
    is_run = folder.path.is_dir() and options.name is None
    out = (options.out or (folder / REPORT if is_run else Path(REPORT))).expanduser()
    if out.is_file() and out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--out {out} would overwrite a file that is no report. Name another.")
    if is_run:
        summary = folder.summary()
        if summary["status"] == "running" and folder.is_idle():
            summary["status"] = "interrupted"
        write_page(folder, summary, _study(folder, summary["settings"], options.store), out)
    else:
        write_report(_named(store_at(options.source, options.store), options.name), out)
    say(f"Wrote {out}.")


def _named(store: ReadOnly, name: str | None) -> Study:
    try:
        return load_study(store, name)
    except ValueError as error:
        raise ValueError(str(error).replace(" as name=.", " as --name.")) from None


def _study(folder: Folder, settings: dict[str, Any], given: str | None) -> Study:
    store = store_of(folder, settings, given)
    try:
        return load_study(ReadOnly(store), settings["name"])
    except (StoreError, ValueError, FileNotFoundError) as error:
        hint = " Give the URL with its password as --store or HPO_STORE." * (MASK in str(store))
        raise ValueError(f"The run's study cannot be read. {error}{hint}") from error


def write_page(folder: Folder, summary: Summary, study: Study, out: Path) -> None:
    """The model is not needed, so making a report runs no code from the folder."""
    held_back = None
    if "result" in summary:
        with np.load(folder / HELD_BACK, allow_pickle=False) as arrays:
            held_back = dict(arrays)
    write_text(out, run_page(study, summary, held_back))
