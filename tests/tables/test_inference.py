"""Kinds, formats, the target and the notes."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from hpo.tables import TableError, read_table

NAN = float("nan")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["1'234.50", "7"], [1234.5, 7]),
        (["12,34,567", "5"], [1234567, 5]),
        (["(1.5)", "2.5-", "\u22123", "+4", "1E-2"], [-1.5, -2.5, -3, 4, 0.01]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "3%"], [12.5, 3]),
        (["5 kg", "6kg", "7 kg", "8 lb"], [5, 6, 7, NAN]),
        (["1", "?", " ", "NA", "n/a", "None", "2"], [1, NAN, NAN, NAN, NAN, NAN, 2]),
        (["1", "2", "inf", "3"], [1, 2, NAN, 3]),
        (["1.234", "2.345"], [1.234, 2.345]),
    ],
)
def test_spellings_of_numbers(column, cells, expected):
    np.testing.assert_array_equal(read_table(column(cells), "y").X.x, expected)


@pytest.mark.parametrize(("cell", "separator"), [("1.234", ";"), ("1,234", ";"), ("1,234", ",")])
def test_a_mark_that_nothing_settles_is_an_error(column, cell, separator):
    path = column(["12", cell], separator=separator)
    with pytest.raises(TableError, match=f"'x', line 3: '{cell}'.*decimal=','"):
        read_table(path, "y")
    assert read_table(path, "y", decimal=cell[1]).X.x[1] == 1.234
    assert read_table(path, "y", decimal=".,".replace(cell[1], "")).X.x[1] == 1234


def test_another_column_settles_the_mark(save):
    assert read_table(save("a;b\n1.234;0,5\n12;1,5\n")).X.a.tolist() == [1234, 12]


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%A, %B %d, %Y",
        "%Y%m%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %H.%M.%S",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_spellings_of_dates(column, pattern):
    stamps = [datetime(2024, 1, 31, 18, 30), datetime(2023, 3, 2, 0, 15)]
    X = read_table(column([stamp.strftime(pattern) for stamp in stamps], "date"), "y").X
    parts = X[["date (year)", "date (month)", "date (day)", "date (weekday)"]]
    assert parts.to_numpy().tolist() == [[2024, 1, 31, 2], [2023, 3, 2, 3]]
    assert list(X.get("date (hour)", [])) == ([18.5, 0.25] if "%M" in pattern else [])


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["45322", "45323"], [19753, 19754]),
        (["1706659200", "1706745600"], [19753, 19754]),
        (["31. Januar 2024", "1 février 2024"], [19753, 19754]),
        (["2024-01-31T02:00+02:00", "31 Jan 2024 19:00 -05:00"], [19753, 19754]),
        (["1970-02", "Mar 1970"], [31, 59]),
    ],
)
def test_other_dates(column, cells, days):
    X = read_table(column(cells, "date"), "y").X
    assert X["date (days)"].tolist() == days


@pytest.mark.parametrize(
    ("cells", "order", "month"),
    [
        (["01/02/2024", "03/04/2024"], "dmy", 2),
        (["01/02/2024", "03/04/2024"], "mdy", 1),
        (["01/02/2024", "13/04/2024", "04/13/2024"], "dmy", 2),
        (["24-01-31", "24-02-01"], "ymd", 1),
    ],
)
def test_an_unclear_date_order_is_an_error(column, cells, order, month):
    with pytest.raises(TableError, match=f"line 2: '{cells[0]}'.*date_order='dmy'"):
        read_table(column(cells), "y")
    assert read_table(column(cells), "y", date_order=order).X["x (month)"][0] == month


SHUFFLED = np.random.default_rng(0).permutation(60)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", [f"C-{i}" for i in SHUFFLED], "identifier"),
        ("x", [f"P{i // 3:04d}" for i in SHUFFLED], "identifier"),
        ("x", range(60), "identifier"),
        ("userID", SHUFFLED // 3, "identifier"),
        ("Invoice No", 3 * SHUFFLED + 1000, "identifier"),
        ("store_id", SHUFFLED % 4, "category"),
        ("income", 977 * SHUFFLED, "number"),
        ("paid", SHUFFLED, "number"),
        ("Number of customers", SHUFFLED, "number"),
        ("x", ["01", "02", "12"] * 20, "number"),
        ("x", ["007", "012", "100"] * 20, "category"),
        ("x", ["0", "1", "2", "3+"] * 15, "category"),
        ("x", ["1st", "2nd", "3rd"] * 20, "category"),
        ("x", ["1.2.10", "1.3.11"] * 30, "category"),
        ("x", ["May", "June"] * 30, "category"),
        ("x", ["x", ""] * 30, "category"),
        ("x", ["18.00.00", "09.30.00"] * 30, "date"),
        ("x", ["7"] * 60, "constant"),
        ("x", [""] * 60, "constant"),
    ],
)
def test_kinds(column, name, cells, kind):
    table = read_table(column(cells, name), "y")
    assert table.schema.kinds[name] == kind
    left_out = kind in ("identifier", "constant")
    assert (list(table.X) == ["other"]) == left_out
    assert any(f"{name!r}" in note and "Not used" in note for note in table.notes) == left_out


def test_only_a_blank_is_missing_in_a_category(column):
    x = read_table(column(["None", "NA", "?", "", "brick"]), "y").X.x
    assert x.isna().tolist() == [False, False, False, True, False]


def test_spellings_of_one_category_are_merged_and_noted(column):
    table = read_table(column(["Yes", "Yes", "YES", " yes.", "a", "A"]), "y")
    assert table.X.x.tolist() == ["Yes", "Yes", "Yes", "Yes", "a", "A"]
    assert "'Yes' = 'YES' = 'yes.'" in table.notes[0]


def test_kinds_can_be_overridden(column):
    path = column(["1.10", "1.1", "2"])
    assert read_table(path, "y", types={"x": "category"}).X.x.tolist() == ["1.10", "1.1", "2"]
    assert list(read_table(path, "y", types={"X": "ignored"}).X) == ["other"]
    assert read_table(column(["007", "012"]), "y", types={"x": "number"}).X.x.tolist() == [7, 12]


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (["no ", "yes"], "binary", ("no", "yes")),
        (["-1", "1"], "binary", (-1, 1)),
        (["0.0", "1.0"], "binary", (0, 1)),
        (["1", "2", "?"], "binary", (1, 2)),
        (["true", "false"], "binary", (False, True)),
        (["TRUE", "FALSE"], "binary", (False, True)),
        (["01", "02", "10"], "multiclass", ("01", "02", "10")),
        (["2", "10", "3"], "multiclass", (2, 3, 10)),
        (["None", "mild", "=1+1"], "multiclass", ("=1+1", "None", "mild")),
        (["0.5", "1", "2"], "regression", ()),
        (list(map(str, range(17))), "regression", ()),
    ],
)
def test_task_and_original_labels(column, cells, task, classes):
    table = read_table(column(cells * 6, "t"), "t")
    assert (table.schema.task, table.schema.classes) == (task, classes)
    assert list(map(type, table.schema.classes)) == list(map(type, classes))
    assert not classes or set(table.y) == set(classes)


def test_task_can_be_stated(column):
    assert read_table(column(["1", "2", "3"] * 5), "x", task="regression").y.dtype == float
    assert len(read_table(column(range(17)), "x", task="classification").schema.classes) == 17


def test_boolean_labels_stay_boolean(tmp_path):
    frame = pd.DataFrame({"a": [1, 5, 3], "y": [True, False, True]})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        assert read_table(source, "y").y.dtype == bool
    assert list(read_table(frame.astype({"y": str}), "y").y) == ["True", "False", "True"]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["a", "a"], {}, "same value"),
        (["", ""], {}, "no values"),
        (["?", "?"], {"task": "regression"}, "no values|not hold numbers"),
        ([f"text {i}" for i in range(50)], {}, "too many for classes"),
        (["a", "b"], {"task": "regression"}, "not hold numbers"),
        (["a", "b", "c"], {"task": "binary"}, "two classes"),
        (["a", "b"], {"task": "ranking"}, "`task` takes"),
        (["a", "b"], {"types": {"y": "prose"}}, "the kinds are"),
        (["a", "b"], {"types": {"y": "number"}}, "No cell of 'y'"),
        (["a", "b"], {"types": {"y": "ignored", "other": "ignored"}}, "No column is left"),
        (["a", "b"], {"group_column": "x"}, "cannot also"),
        (["a", "b"], {"time_column": "y"}, "gives no time"),
        (["a", "b"], {"decimal": ";"}, "`decimal` takes"),
    ],
)
def test_impossible_requests(column, cells, options, message):
    with pytest.raises(TableError, match=message):
        read_table(column(cells), "x", **options)


def test_a_sentinel_is_noted_and_missing_only_when_declared(column):
    path = column(["1,5", "-200", "2,5", "-200,0", "3", "4"], separator=";")
    table = read_table(path, "y")
    assert table.X.x.min() == -200
    assert "`missing=-200`" in table.notes[0]
    for missing in (-200, ["-200"], {"x": "-200"}):
        declared = read_table(path, "y", missing=missing)
        assert declared.X.x.isna().tolist() == [False, True, False, True, False, False]
        assert declared.schema.transform(path).equals(declared.X)
    assert len(read_table(path, "x", missing=-200).y) == 4


def test_columns_that_all_but_equal_the_target_are_noted():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    frame = pd.DataFrame({"copy": np.exp(y), "useful": y + rng.normal(size=300) / 2, "y": y})
    assert [note.split()[0] for note in read_table(frame, "y").notes] == ["'copy'"]
    frame = frame.assign(y=y > 0, reason=np.where(y > 0, "moved", "stayed"))
    assert [note.split()[0] for note in read_table(frame, "y").notes] == ["'copy'", "'reason'"]


def test_weights_are_no_feature_and_are_checked(column):
    table = read_table(column(["1", "2.5", "0"]), "y", weight_column="x")
    assert (list(table.X), table.weights.tolist()) == (["other"], [1, 2.5, 0])
    with pytest.raises(TableError, match=r"weight_column='x'.*line 3: '-2'"):
        read_table(column(["1", "-2"]), "y", weight_column="x")


@pytest.mark.parametrize("failure", ["#DIV/0!", "#VALUE!", "-Inf"])
def test_a_spreadsheets_errors_leave_a_column_of_numbers_and_are_named(failure, tmp_path):
    cells = [failure, 1.5, 2.5, 4] * 10
    rows = "".join(f"{cell},{'abc'[row % 3]}\n" for row, cell in enumerate(cells))
    (path := tmp_path / "rows.csv").write_text(f"ratio,y\n{rows}")
    table = read_table(path, "y")
    assert (table.X["ratio"].sum(), table.X["ratio"].isna().sum()) == (80, 10)
    assert any("'ratio'" in note for note in table.notes)
