"""The first reading of a table's columns, the same for a file and for a frame in Python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from hpo.data import dates, numbers
from hpo.data.cells import Cells, find_name, is_text
from hpo.data.columns import KINDS, Column, Context, Kind
from hpo.data.identifiers import kind_of_repeating
from hpo.data.kinds import Conventions, Profile, infer_format, infer_kind
from hpo.data.messages import TableError, listing, option
from hpo.data.ties import Ties, find_ties, mark_split_dates
from hpo_spaces import did_you_mean


@dataclass(frozen=True)
class Stated:
    """What the user said of the columns, under the table's own names."""

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    #: None to look for them.
    time_columns: tuple[str, ...] | None = None
    group_column: str | None = None
    weight_column: str | None = None

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        types: Mapping[str, str] | None,
        time: str | Sequence[str] | None,
        group: str | None,
        weight: str | None = None,
    ) -> Self:
        kinds = {}
        for name, kind in (types or {}).items():
            if kind not in KINDS:
                given = option("types", {name: str(kind)})
                raise TableError(f"{given}: the kinds are {listing(KINDS, len(KINDS))}.")
            kinds[resolve(name, names, "types")] = kind
        listed = [time] if isinstance(time, str | int) else time
        return cls(
            kinds,
            None if listed is None else tuple(resolve(n, names, "time_column") for n in listed),
            None if group is None else resolve(group, names, "group_column"),
            None if weight is None else resolve(weight, names, "weight_column"),
        )


def resolve(name: str, names: Sequence[str], argument: str) -> str:
    if found := find_name(str(name), names):
        return found
    hint = did_you_mean(name, names).strip() or f"It has {listing(map(repr, names), 20)}."
    raise TableError(f"The table has no column {name!r} ({option(argument)}). {hint}")


class Inference:
    """The state of one reading, as its columns are filled in."""

    def __init__(
        self,
        cells: Cells,
        columns: Iterable[Column],
        stated: Stated,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> None:
        self.frame, self.notes, self.stated = cells.frame, cells.notes, stated
        self.columns = {column.name: column for column in columns}
        self.values: dict[str, Any] = {}
        self.ties = Ties()
        #: The identifiers that are on several rows.
        self.repeating: list[str] = []
        self.profiles = self._profiles()
        texts = [profile for profile in self.profiles.values() if is_text(profile.cells)]
        marked = (cell for p in texts if p.is_numbers for cell in p.valued[0])
        dated = [cell for p in texts if p.is_dates and not p.is_times for cell in p.valued[0]]
        seen = cells.decimal or numbers.proven_mark(marked) or "." * cells.has_fractions or None
        self.conventions = Conventions(
            decimal, date_order, seen, dates.evidence(dated).order, cells.point_is_usual
        )

    def keep_rows(self, kept: Any) -> None:
        self.frame = self.frame[kept]
        self.profiles = self._profiles()

    def read(self, column: Column) -> Any:
        context = Context(self.notes, column.decimal, column.date_order)
        return column.read(self.frame[column.name], context)

    def read_features(self, names: Sequence[str], y: Any, classifies: bool) -> None:
        """Settle the kind and format of these columns, and what ties the rows together."""
        stated = self.stated
        for name in names:
            self._complete(name, stated.kinds.get(name) or self._kind(self.profiles[name]))
        free = [name for name in names if name not in stated.kinds]
        mark_split_dates(self.columns, self.frame, free)
        for name in names:
            self._read_values(name)
        columns = [self.columns[name] for name in names]
        roles = stated.time_columns, stated.group_column
        self.ties = find_ties(columns, self.values, self.frame, y, classifies, *roles)
        found = [name for name in free if name != stated.group_column]
        found = [name for name in found if self.columns[name].kind == "identifier"]
        self.repeating = [name for name in found if self.frame[name].dropna().duplicated().any()]

    def first_features(self) -> dict[str, Any]:
        """One for each column that is a feature, or is an identifier that may become one."""
        features = {}
        for name, column in self.columns.items():
            if name in self.values:
                values = self.values[name]
                features[name] = dates.part(values, column.parts[0]) if column.parts else values
            elif name in self.repeating and name != self.ties.group_column:
                features[name] = self.frame[name].array
        return features

    def settle_identifiers(self, is_grouped_by: Callable[[str], bool]) -> None:
        """One that repeats is a category, unless the folds never test a value that they trained on.

        This ends the reading, with a note on the columns that are left out.
        """
        for name in self.repeating:
            if not is_grouped_by(name):
                self._complete(name, kind_of_repeating(*self.profiles[name].counted))
                self._read_values(name)
        free = [column for name, column in self.columns.items() if name not in self.stated.kinds]
        for kind, reason in (("identifier", "identifiers"), ("constant", "constant or empty")):
            if found := [column.name for column in free if column.kind == kind]:
                self.notes.append(
                    f"Not used as features, being {reason}: {listing(map(repr, found), 10)}. "
                    f"{option('types', {'COLUMN': 'KIND'})} overrides this."
                )

    def _complete(self, name: str, kind: Kind) -> None:
        blanks = kind == "category" and self.frame[name].hasnans
        column = replace(self.columns[name], kind=kind, has_blanks=blanks)
        self.columns[name] = infer_format(column, self.profiles[name], self.conventions, self.notes)

    def _read_values(self, name: str) -> None:
        column = self.columns[name]
        if column.is_feature:
            self.values[name] = values = self.read(column)
            has_cells = name in self.stated.kinds and self.frame[name].notna().any()
            if has_cells and pd.isna(values).all():
                raise TableError(f"No cell of {name!r} is a {column.kind} ({option('types')}).")

    def _profiles(self) -> dict[str, Profile]:
        return {
            name: Profile(column.without_missing(self.frame[name]))
            for name, column in self.columns.items()
        }

    def _kind(self, profile: Profile) -> Kind:
        if profile.name == self.stated.weight_column:
            return "number"
        if profile.name == self.stated.group_column:
            return "identifier"
        kind = infer_kind(profile)
        counter = kind == "identifier" and profile.is_numbers
        return "number" if counter and profile.name in (self.stated.time_columns or ()) else kind
