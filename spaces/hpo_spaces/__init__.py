"""What can be searched: parsing, vectors, sampling, neighbours and grids."""

from hpo_spaces.built_in import BuiltIn
from hpo_spaces.choice import Choice
from hpo_spaces.dimensions import Dimension, Float, Integer, Range, Vector
from hpo_spaces.hints import did_you_mean
from hpo_spaces.parsing import as_space
from hpo_spaces.plain import Label, from_plain, to_plain
from hpo_spaces.space import Space

__all__ = [
    "BuiltIn",
    "Choice",
    "Dimension",
    "Float",
    "Integer",
    "Label",
    "Range",
    "Space",
    "Vector",
    "as_space",
    "did_you_mean",
    "from_plain",
    "to_plain",
]
