"""`hpo report`."""

from typing import Any

import numpy as np

from hpo.cli.folder import HELD_BACK, REPORT, STUDY, Folder, Summary
from hpo.cli.options import Report
from hpo.cli.terminal import say
from hpo.data.files import write_text
from hpo.reporting.report import run_page
from hpo.store.log import Location, StoreError
from hpo.store.passwords import MASK
from hpo.study.functions import load_study
from hpo.study.study import Study


def report(options: Report) -> None:
    folder = Folder(options.run)
    summary = folder.summary()
    if summary["status"] == "running" and folder.is_idle():
        summary["status"] = "interrupted"
    write_page(folder, summary, _study(folder, summary["settings"], options.store))
    say(f"Wrote {folder / REPORT}.")


def store_of(folder: Folder, settings: dict[str, Any], given: str | None) -> Location:
    """The summary has a store's URL without its password."""
    return folder / STUDY if settings["store"] is None else given or settings["store"]


def _study(folder: Folder, settings: dict[str, Any], given: str | None) -> Study:
    store = store_of(folder, settings, given)
    try:
        return load_study(store, settings["name"])
    except (StoreError, ValueError, FileNotFoundError) as error:
        hint = " Give the URL with its password as --store or HPO_STORE." * (MASK in str(store))
        raise ValueError(f"The run's study cannot be read. {error}{hint}") from error


def write_page(folder: Folder, summary: Summary, study: Study) -> None:
    """The model is not needed, so making a report runs no code from the folder."""
    held_back = None
    if "result" in summary:
        with np.load(folder / HELD_BACK, allow_pickle=False) as arrays:
            held_back = dict(arrays)
    write_text(folder / REPORT, run_page(study, summary, held_back))
