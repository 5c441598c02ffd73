"""Tables in, predictions out: a schema is inferred once and then applied without guessing."""

from hpo.tables.cells import TableError
from hpo.tables.columns import KINDS, Column
from hpo.tables.inference import read_table
from hpo.tables.predictions import write_predictions
from hpo.tables.schema import Schema, Table
from hpo.tables.validation import ValidationPlan, plan_validation

__all__ = [
    "KINDS",
    "Column",
    "Schema",
    "Table",
    "TableError",
    "ValidationPlan",
    "plan_validation",
    "read_table",
    "write_predictions",
]
