"""Tables in, predictions out: a schema is inferred once and then applied without guessing."""

import sys

from hpo.data import columns
from hpo.data.columns import KINDS, Column
from hpo.data.messages import TableError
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

# Models saved in format 1 name their classes by this module.
sys.modules[f"{__name__}.columns"] = columns
