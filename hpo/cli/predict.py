"""`hpo predict`."""

from pathlib import Path
from typing import Any

import pandas as pd

from hpo.cli.folder import OWN_FILES, SUMMARY, Folder
from hpo.cli.options import Predict
from hpo.cli.terminal import complain, say
from hpo.data.cells import name_columns
from hpo.data.files import is_stream
from hpo.data.messages import count
from hpo.estimators.saved import TableModel, load_model
from hpo.tables import Schema, Table, write_predictions


def predict(options: Predict) -> None:
    model = load_model(options.run, allow_changes=options.allow_changes)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{options.run} holds a {type(model).__name__} that was saved from Python, and so does "
            "not know how to read a file. Use hpo.load_model(path).predict(frame)."
        )
    _refuse_to_overwrite(options)
    if options.threshold is not None:
        model.threshold_ = options.threshold
    table = model.schema.read(options.data, **options.formats())
    for note in table.notes:
        complain("note", note)
    write_predictions(_predictions(model, table), options.out)
    # The predictions themselves may be going to standard output.
    if not is_stream(options.out.expanduser()):
        say(f"Wrote {count(len(table.X), 'prediction')} to {options.out}.")
        if getattr(model, "threshold_", None) not in (None, 0.5):
            say(f"{model.labels[1]!r} is predicted from a probability of {model.threshold_:g} on.")


def _refuse_to_overwrite(options: Predict) -> None:
    folder, out = Folder(options.run), options.out.expanduser()
    kept = [options.data.expanduser(), folder.path, *(folder / name for name in OWN_FILES)]
    if (folder / SUMMARY).exists():
        kept.append(Path(folder.summary()["data"]["path"]))
    if out.exists() and any(path.exists() and out.samefile(path) for path in kept):
        raise ValueError(f"--out {out} would overwrite the data or the run. Name another file.")


def _predictions(model: TableModel, table: Table) -> pd.DataFrame:
    # Empty rows and titles are skipped, so a prediction needs something to be matched by.
    columns = list(table.identifiers.items())
    if not any(model.schema.kinds[name] == "identifier" for name, _ in columns):
        columns.insert(0, ("line", table.lines))
    spelt, (predicted, chances) = _spellings(model.schema), model.answers(table.X)
    results = [("prediction", pd.Series(predicted).map(spelt) if spelt else predicted)]
    if chances is not None:
        names = [f"probability_{spelt.get(label, label)}" for label in model.schema.classes]
        results += zip(names, chances.T, strict=True)
    names = name_columns([name for name, _ in (*results, *columns)])
    names = names[len(results) :] + names[: len(results)]
    return pd.DataFrame({n: v for n, (_, v) in zip(names, columns + results, strict=True)})


def _spellings(schema: Schema) -> dict[Any, str]:
    """A file that had TRUE or true gets that back, though in Python the label is True."""
    [labels] = [column.levels for column in schema.columns if column.name == schema.target]
    if schema.classes and isinstance(schema.classes[0], bool) and "True" not in labels:
        return {label.lower() == "true": label for label in labels}
    return {}
