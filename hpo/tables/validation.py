"""Which rows to hold back and how to cross-validate the rest, given what ties them together."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hpo.data.messages import TableError, count, option
from hpo.data.ties import Ties
from hpo.tables.schema import Table

if TYPE_CHECKING:
    from hpo.data.splitter import Splitter


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """Which rows are held back, and the folds of the others.

    Attributes:
        train: The positions in the table of the rows to search on.
        test: The positions in the table of the rows that are held back.
        splits: Training and test positions within `train` for each fold, to pass as `cv`.
        description: A sentence that says how the rows were split.
    """

    train: np.ndarray = field(repr=False)
    test: np.ndarray = field(repr=False)
    splits: list[tuple[np.ndarray, np.ndarray]] = field(repr=False)
    description: str


def plan_validation(
    table: Table,
    *,
    test_size: float = 0.2,
    n_splits: int = 5,
    random_state: int = 0,
    ranks: bool = False,
) -> ValidationPlan:
    """Hold back about `test_size` of the rows, and split the rest at most `n_splits` times.

    No timestamp, no group and no copy of a row is on both sides of any split, and no row is tested
    with training rows from its future. Other rows are dealt out in blocks, stratified by class.
    With `test_size=0` these are the folds that AutoML makes of the same table with the same seed.

    Args:
        table: From `read_table`, whose `times` and `groups` say what ties the rows together.
        test_size: The share of the rows to hold back, from 0 to below 1.
        n_splits: The most folds to make. A rare class, or few groups or times, give fewer.
        random_state: The seed of the dealing.
        ranks: Whether the metric ranks rows, as AUC does. Then a fold that would test a single
            class is left out too.

    Returns:
        The `train` and `test` rows, the `splits` of `train`, and a `description`.

    Raises:
        TableError: There are too few rows, groups or times for two folds.

    Example:
        >>> import pandas as pd
        >>> from hpo.tables import plan_validation, read_table
        >>> days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20), "y": [3, 8] * 10})
        >>> plan_validation(read_table(days, "y")).test.tolist()
        [16, 17, 18, 19]
    """
    if not 0 <= test_size < 1 or n_splits < 2:
        raise ValueError(
            f"test_size must be at least 0 and below 1, and n_splits at least 2; got {test_size} "
            f"and {n_splits}."
        )
    splitter, rows = splitter_for(table, random_state), np.arange(len(table.X))
    train, test = splitter.hold_back(rows, test_size) if test_size else (rows, rows[:0])
    splits = splitter.folds(train, n_splits, ranks)
    if len(splits) < 2 or (test_size and not len(test)):
        ties = {"different times": table.times, "groups": table.groups}
        scarce = " and ".join(name for name, own in ties.items() if own is not None) or "rows"
        raise TableError(
            f"The table has too few {scarce} to hold some back and cross-validate the "
            f"rest.{_scarcest(table)} Add rows, or check {option('time_column')}, "
            f"{option('group_column')} and {option('types')}"
            f"{', or choose a metric such as log_loss' if ranks else ''}."
        )
    within = [(np.searchsorted(train, fit), np.searchsorted(train, check)) for fit, check in splits]
    description = splitter.describe(len(splits), (train, test) if test_size else None)
    return ValidationPlan(train, test, within, description)


def splitter_for(table: Table, seed: int) -> "Splitter":
    # Imported late, since reading a table needs neither scikit-learn nor SciPy.
    from hpo.data.splitter import Splitter

    schema = table.schema
    ties = Ties(schema.time_columns, table.times, schema.group_column, table.groups)
    starts = np.cumsum([0, *(len(column.parts) or 1 for column in schema.inputs)])
    firsts = {c.name: table.X.iloc[:, at] for c, at in zip(schema.inputs, starts, strict=False)}
    classes = pd.factorize(table.y)[0] if schema.classes else None
    return Splitter.of(firsts, table.y, ties, classes, table.weights, seed)


def _scarcest(table: Table) -> str:
    if table.y is None or len(table.schema.classes) != 2:
        return ""
    [(label, size)] = table.y.value_counts().tail(1).items()
    return f" The class {label!r} has {count(size, 'row')}."
