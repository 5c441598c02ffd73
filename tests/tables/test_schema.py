"""A schema reads later rows exactly as it read the training rows."""

import csv
import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from hpo.tables import Schema, TableError, read_table

TEXT = """\
customer id,zip,member,wall,plan,income,joined,y
A1,007,true,None,1,"1,200.5",31/01/2024,no
A2,012,false,brick,2,?,01/02/2024,yes
A3,AB1,,wood,3+,"2,000",02/03/2024,no
A4,007,true,None,3+,0.1234567890123456,,yes
A5,,false,brick,,17,04/03/2024,no
"""
HEADER, *ROWS = TEXT.splitlines(keepends=True)
QUICK = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture
def table(save):
    return read_table(save(TEXT), "y")


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_one_row_alone_gives_its_values_in_the_whole(table, save, row):
    path = save(HEADER + ROWS[row])
    frames = [pd.read_csv(path), pd.read_csv(path).convert_dtypes(), pd.read_csv(path, dtype=str)]
    for source in (path, *frames):
        part = table.schema.read(source)
        assert_frame_equal(part.X, table.X[row : row + 1].reset_index(drop=True), check_exact=True)
        assert part.notes == []


def test_a_file_saved_another_way(table, save):
    text = "JOINED ;extra;income;plan;wall;member;zip\n2024-01-31;x;1200,5;1.0;None;TRUE;7\n"
    assert_frame_equal(table.schema.transform(save(text, encoding="utf-16")), table.X[:1])


def test_a_typed_frame_keeps_its_index_and_is_not_changed(table):
    typed = {"zip": 7, "member": True, "wall": "None", "plan": 1.0, "income": 1200.5}
    frame = pd.DataFrame(typed | {"joined": pd.Timestamp("2024-01-31", tz="UTC")}, index=["k"])
    frame = frame.astype({"wall": "category"})
    before = frame.copy()
    assert_frame_equal(table.schema.transform(frame), table.X[:1].set_axis(["k"]))
    assert_frame_equal(frame, before)
    assert table.schema.transform(frame[:0]).shape == (0, table.X.shape[1])


def test_a_polars_frame_is_read_as_its_file_is(table, save):
    frame = pl.read_csv(save(TEXT))
    again = read_table(frame, "y")
    assert again.schema.kinds == table.schema.kinds
    # polars has made booleans of the text in 'member'.
    assert_frame_equal(again.X.drop(columns="member"), table.X.drop(columns="member"))
    assert_frame_equal(table.schema.transform(frame[frame.columns[::-1]]), table.X)


def test_problems_in_new_rows_are_named(table, save):
    new = table.schema.read(save(HEADER + ROWS[0] + "B7,007,true,glass,1,lots,02/30/2024,\n"))
    assert new.X.loc[1, ["wall", "income", "joined (days)"]].isna().all()
    assert new.identifiers["customer id"].tolist() == ["A1", "B7"]
    for note, text in zip(new.notes, ["line 3: 'glass'", "line 3: 'lots'", "02/30"], strict=True):
        assert text in note
    with pytest.raises(TableError, match="lacks 'wall', 'income'"):
        table.schema.read(pd.read_csv(save(TEXT)).drop(columns=["wall", "income"]))


def test_the_saved_format_decides_what_a_part_cannot_show(column):
    schema = read_table(column(["1.234,5", "2,5"], separator=";"), "y").schema
    assert schema.transform(column(["1.234"])).x[0] == 1234
    schema = read_table(column(["12/31/2024", "01/01/2024"]), "y").schema
    assert schema.transform(column(["01/02/2024"]))["x (month)"][0] == 1


@pytest.mark.parametrize(
    ("trained", "new", "option"),
    [
        (["2024-01-31", "2024-02-01"], ["01/02/2024"], {"date_order": "dmy"}),
        (["31/01/2024", "01/02/2024"], ["01/02/2024", "01/31/2024"], {"date_order": "mdy"}),
        (["1.5", "2"], ["1,234"], {"decimal": ","}),
        (["1.5", "2"], ["1.234", "2,5"], {"decimal": ","}),
    ],
)
def test_what_the_schema_cannot_decide_is_an_error(column, trained, new, option):
    schema = read_table(column(trained), "y").schema
    with pytest.raises(TableError, match=f"line 2: '{new[0]}'.*`{next(iter(option))}="):
        schema.read(column(new))
    assert schema.read(column(new), **option).X.notna().all(axis=None)


def test_what_pandas_has_lost_is_noted(column):
    path = column(["007", "7", "None", ""] * 2)
    table = read_table(path, "y", types={"x": "category"})
    assert table.schema.transform(path).x[:3].tolist() == ["007", "7", "None"]
    notes = "\n".join(table.schema.read(pd.read_csv(path)).notes)
    assert "dtype=str" in notes
    assert "keep_default_na=False" in notes


def test_json_pickle_and_print(table):
    schema = table.schema
    assert Schema.from_json(schema.to_json()) == schema == pickle.loads(pickle.dumps(schema))
    assert ("joined", "date", "feature", "dmy") in schema.rows()
    assert str(schema).splitlines()[1].split() == ["customer", "id", "identifier", "left", "out"]
    for text in ("", "[]", schema.to_json().replace('"version": 1', '"version": 2')):
        with pytest.raises(TableError, match="schema cannot be read"):
            Schema.from_json(text)


LEVELS = ["None", "007", "12", "1.5", "true", "a,b", 'say "hi"', "x;y", "Köln", "=1+1", "a|b"]
RECORDS = st.lists(
    st.tuples(
        st.none() | st.integers(-(10**9), 10**9),
        st.sampled_from([None, *LEVELS]),
        st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)),
    ),
    min_size=1,
    max_size=8,
)
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)
# Rows that settle the formats, and keep every column from being constant.
ANCHORS = [(123456, "brick", datetime.date(2024, 1, 31)), (7, "wood", datetime.date(2020, 5, 13))]


@QUICK
@given(
    records=RECORDS,
    dialects=st.tuples(DIALECTS, DIALECTS),
    marks=st.sampled_from([",.", ".,", " ,"]),
    grouped=st.booleans(),
    pattern=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    data=st.data(),
)
def test_any_part_saved_any_way_gives_the_written_values(
    save, records, dialects, marks, grouped, pattern, encoding, data
):
    def write(rows, dialect):
        text = io.StringIO()
        writer = csv.writer(text, **dialect)
        writer.writerow(["amount", "level", "when"])
        for cents, level, day in rows:
            amount = "" if cents is None else format(cents / 100, "," * grouped + ".2f")
            writer.writerow(
                [amount.translate(str.maketrans(",.", marks)), level, f"{day:{pattern}}"]
            )
        return save(text.getvalue(), encoding=encoding)

    records = records + ANCHORS
    table = read_table(write(records, dialects[0]))
    amounts, levels, days = zip(*records, strict=True)
    np.testing.assert_allclose(table.X.amount * 100, np.array(amounts, float))
    assert [None if pd.isna(level) else level for level in table.X.level] == list(levels)
    assert table.X["when (days)"].tolist() == [day.toordinal() - 719163 for day in days]
    chosen = data.draw(st.lists(st.sampled_from(range(len(records))), min_size=1, max_size=3))
    schema = Schema.from_json(table.schema.to_json())
    part = schema.transform(write([records[i] for i in chosen], dialects[1]))
    assert_frame_equal(part, table.X.iloc[chosen].reset_index(drop=True), check_exact=True)


@settings(QUICK, max_examples=60)
@given(st.lists(st.sampled_from([*'a1y0,,,;."\n\n\n\r -?', "2024-01-31", "1/2/24"]), max_size=30))
def test_any_text_is_read_or_refused_with_a_table_error(save, pieces):
    for text, target in (("".join(pieces), None), ("a,y\n1,2\n" + "".join(pieces), "y")):
        try:
            table = read_table(save(text), target)
        except TableError:
            continue
        assert len(table.X) == len(table.lines)


def test_a_row_of_missing_markers_is_predicted_and_an_empty_one_is_not(save):
    schema = read_table(save("a,b,y\n1,5,p\n2,7,q\n"), "y").schema
    assert schema.read(save("a,b\n1,2\nNA,?\n,\n3,4\nNA,\n")).lines.tolist() == [2, 3, 5, 6]
