"""What a row of the table is, and the list of all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# A function to call; an untimed one and a timed one that takes its result; or the arguments of a
# new Python process.
Work = Callable[[], Any] | tuple[Callable[[], Any], Callable[[Any], Any]] | list[Any]


@dataclass(frozen=True)
class Pair:
    """The same job twice. The functions that read a side's result are not timed.

    `same` gives numbers in which the sides must agree. `loss` is for jobs whose answers differ.
    A process's result is the text that it printed.
    """

    ours: Work
    theirs: Work
    same: Callable[[Any], Any] | None = None
    loss: Callable[[Any], float] | None = None


@dataclass(frozen=True)
class Row:
    """`size` goes to `prepare`. A `bare` peer is the library that hpo itself calls."""

    name: str
    peer: str
    bare: bool
    size: int
    unit: str
    prepare: Callable[[int], Pair]


ROWS: list[Row] = []


def row(name: str, peer: str, unit: str, *sizes: int, bare: bool = False) -> Callable[[Any], Any]:
    """Add a row for each size."""

    def add(prepare: Callable[[int], Pair]) -> Callable[[int], Pair]:
        ROWS.extend(Row(name, peer, bare, size, unit, prepare) for size in sizes)
        return prepare

    return add
