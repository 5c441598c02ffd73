"""The commands' arguments. Typer reads each class as a command, and its docstring as the help."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Text = str | None


def _option(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, **more)


def _seconds(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter(
            f"give a finite number of seconds above zero, not {value:g}. With --n-trials and "
            "without this option, there is no time limit."
        )
    return value


def _row_time(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter(f"give seconds a row, above zero, such as 0.0001; not {value:g}.")
    return value


Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx file.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The --out folder of hpo tune.")]
Store = Annotated[
    Text,
    _option("URL", "A database that holds the study.", envvar="HPO_STORE"),
]
AnyStore = Annotated[
    str,
    Argument(metavar="STORE", help="A SQLite file, a database URL or a run.", envvar="HPO_STORE"),
]


@dataclass(kw_only=True)
class FileOptions:
    """How a file is written, where that cannot be told from the file."""

    decimal: Annotated[Text, _option(".|,", "The decimal mark.")] = None
    date_order: Annotated[Text, _option("dmy|mdy|ymd", "How to read 01/02/03.")] = None
    header: Annotated[bool | None, Option(help="Whether the columns are named.")] = None
    separator: Annotated[Text, _option("TEXT", "What separates the columns.")] = None
    encoding: Annotated[Text, _option("NAME", "Such as cp1250.")] = None
    sheet: Annotated[Text, _option("NAME", "The sheet of an xlsx file.")] = None

    def formats(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FileOptions.__dataclass_fields__}


@dataclass(kw_only=True)
class Columns:
    task: Annotated[Text, _option("TASK", "binary, multiclass or regression.")] = None
    positive: Annotated[Text, _option("LABEL", "Of two classes, the one to detect.")] = None
    types: Annotated[
        list[str] | None,
        _option("COLUMN=KIND", "number, category, date, identifier or ignored.", "--type"),
    ] = None
    missing: Annotated[list[str] | None, _option("CODE", "A code for no value.")] = None
    time_column: Annotated[
        list[str] | None, _option("COLUMN", "Validate in its order. '' disregards time.")
    ] = None
    group_column: Annotated[Text, _option("COLUMN", "Keep each group's rows together.")] = None
    weight_column: Annotated[Text, _option("COLUMN", "Row weights.")] = None


@dataclass(kw_only=True)
class Search:
    space: Annotated[Path | None, _option("FILE", "A ConfigSpace file for --model.")] = None
    metric: Annotated[
        Text,
        _option(
            "NAME",
            "log_loss or rmse by default; auc, accuracy, f1, mae, r2, rmsle, poisson, gamma, "
            "tweedie:1.5, quantile:0.9...",
        ),
    ] = None
    trial_timeout: Annotated[
        float | None, _option("SECONDS", "Kill longer trials.", callback=_seconds)
    ] = None
    n_jobs: Annotated[int, _option("N", "Worker processes; -1 is every core.")] = -1
    seed: Annotated[int | None, _option("N", "By default, random.", min=0, max=2**32 - 1)] = None
    scheduler: Annotated[Text, _option("ADDRESS", "Run the trials on this Dask cluster.")] = None


@dataclass(kw_only=True)
class _Data:
    data: Data
    target: Annotated[str, _option("COLUMN", "The column to predict.")]


@dataclass(kw_only=True)
class Learning(FileOptions, Columns, Search, _Data):
    """What `tune` and `compare` share."""

    def __post_init__(self) -> None:
        #: A time budget runs from here, before the libraries are imported.
        self.started = time.monotonic()


@dataclass(kw_only=True)
class _Tuning(_Data):
    out: Annotated[Path, _option("FOLDER", "For the study, model and report.")] = Path("run")
    time_budget: Annotated[
        float | None,
        _option("SECONDS", "For the whole command. 60 without --n-trials.", callback=_seconds),
    ] = None
    n_trials: Annotated[int | None, _option("N", "In all, earlier ones included.", min=1)] = None
    model: Annotated[str, _option("NAME", "auto, or a family such as xgboost.")] = "auto"
    strategy: Annotated[str, _option("NAME", "Or greedy, tpe, random, grid.")] = "surrogate"
    max_predict_time: Annotated[
        float | None,
        _option("SECONDS", "The most that a predicted row may take.", callback=_row_time),
    ] = None
    store: Store = None


@dataclass(kw_only=True)
class Tune(Learning, _Tuning):
    """Choose, check and save a model for a table. Run it again to resume."""


@dataclass(kw_only=True)
class _Comparing(_Data):
    model: Annotated[str, _option("NAME", "The family to tune.")] = "xgboost"
    strategies: Annotated[Text, _option("A,B", "By default random,greedy,tpe,surrogate.")] = None
    n_trials: Annotated[int, _option("N", "For each run.", min=1)] = 30
    repeats: Annotated[int, _option("N", "Runs of each strategy.", min=1)] = 5
    out: Annotated[Path | None, _option("FILE", "A new HTML file for the result.")] = None


@dataclass(kw_only=True)
class Compare(Learning, _Comparing):
    """Compare search strategies on a table."""


@dataclass(kw_only=True)
class _Predicting:
    run: RunFolder
    data: Data
    out: Annotated[Path, _option("FILE", "CSV, TSV, Parquet or xlsx.")] = Path("predictions.csv")
    threshold: Annotated[
        float | None,
        _option("P", "Predict the positive class from this probability on.", min=0, max=1),
    ] = None
    allow_changes: Annotated[
        bool, Option("--allow-changes", help="Load a model saved with other library versions.")
    ] = False


@dataclass(kw_only=True)
class Predict(FileOptions, _Predicting):
    """Predict a file's rows with a saved model. A model is a pickle: use only one you trust."""


@dataclass(kw_only=True)
class Report:
    """Write the report of a run, or of a study in a store. It may still be going."""

    source: Annotated[
        str, Argument(metavar="RUN|STORE", help="The --out folder of hpo tune, or a store.")
    ]
    name: Annotated[Text, _option("NAME", "The study, if the store has several.", "--name")] = None
    out: Annotated[Path | None, _option("FILE", "By default report.html, in RUN or here.")] = None
    store: Store = None


@dataclass(kw_only=True)
class Studies:
    """List the studies in a store."""

    store: AnyStore


@dataclass(kw_only=True)
class Dashboard:
    """Watch a store's studies in the browser. It needs optuna-dashboard, and only reads."""

    store: AnyStore
    host: Annotated[str, _option("ADDRESS", "0.0.0.0 lets other machines in.")] = "127.0.0.1"
    port: Annotated[int, _option("N", "0 takes a free one.", min=0, max=65535)] = 8080
