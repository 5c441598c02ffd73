"""Dates and quantities as offices write them, and what only looks like them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from hpo.tables import Schema, TableError, read_table

SECONDS = np.random.default_rng(0).integers(0, 60 * 365 * 86_400, 40)
MOMENTS = pd.DatetimeIndex(np.datetime64("1960-01-01") + np.sort(SECONDS).astype("m8[s]"))
SIZES = range(30, 150, 4)


def read(cells, name="x", **options):
    """Also checks that the saved schema reads a lone row as it was read in the whole."""
    frame = pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 3})
    table = read_table(frame, **options)
    row = Schema.from_json(table.schema.to_json()).transform(frame[1:2])
    assert_frame_equal(row.select_dtypes("number"), table.X[1:2].select_dtypes("number"))
    return table


def local_times(X, name="x"):
    days = pd.to_datetime({part: X[f"{name} ({part})"] for part in ("year", "month", "day")})
    return (days + pd.to_timedelta(X.get(f"{name} (hour)", 0), "h")).dt.round("s").tolist()


def starts(period):
    return MOMENTS.to_period(period).start_time.tolist()


@pytest.mark.parametrize(
    ("spelling", "period"),
    [
        *[(s, "M") for s in ("%b-%y", "%y-%b", "%B '%y", "%YM%m", "%Y %b", "%Y年%m月")],
        *[(s, "W") for s in ("%G-W%V", "%GW%V", "Week %V %G", "KW %V/%G")],
        ("%G-W%V-%u", "D"),
        ("%m/%d/%Y %I:%M %p EST", "min"),
        ("%d/%m/%Y %Hh%M", "min"),
        ("%H:%M %d/%m/%Y", "min"),
        ("%d.%m.%Y %H.%M Uhr", "min"),
        ("%Y%m%dT%H%M%SZ", "s"),
        ("%Y%m%d_%H%M%S", "s"),
        ("%d%b%Y:%H:%M:%S", "s"),
        ("%d %B %Y at %H.%M.%S", "s"),
        ("%d/%b/%Y:%H:%M:%S -0700", "s"),
        ("%a %b %d %H:%M:%S PST %Y", "s"),
        ("%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)", "s"),
        ("%Y-%m-%d %H:%M:%S.000 America/New_York", "s"),
        ("%Y-%m-%d %H:%M:%S Eastern Standard Time", "s"),
    ],
)
def test_spellings_of_dates(spelling, period):
    assert local_times(read(MOMENTS.strftime(spelling)).X) == starts(period)


@pytest.mark.parametrize("spelling", ["%YQ%q", "%Y-Q%q", "Q%q %Y", "%qQ%y", "Q%q FY%y", "%Y T%q"])
def test_spellings_of_quarters(spelling):
    assert local_times(read(MOMENTS.to_period("Q").strftime(spelling)).X) == starts("Q")


@pytest.mark.parametrize(
    ("spelling", "period"), [("%Y%m", "M"), ("%Y%m%d%H", "h"), ("%Y%m%d%H%M%S", "s")]
)
def test_digits_are_dates_if_the_name_or_the_user_says_so(spelling, period):
    digits = MOMENTS.strftime(spelling).astype("int64")
    assert local_times(read(digits, "period").X, "period") == starts(period)
    assert local_times(read(digits, types={"x": "date"}).X) == starts(period)
    assert read(digits).schema.kinds["x"] == "number"


@pytest.mark.parametrize("spelling", ["%Y.%m", "%m.%Y"])
def test_months_with_a_point_also_once_they_have_become_floats(spelling, tmp_path):
    months = pd.date_range("1999-09-01", "2011-01-01", freq="MS")
    texts = months.strftime(spelling)
    pd.DataFrame({"month": texts, "other": months.year % 3}).to_csv(tmp_path / "t.csv", index=False)
    tables = (
        read(texts, "month"),
        read(texts.astype(float), "month"),
        read_table(tmp_path / "t.csv"),
    )
    assert all(local_times(table.X, "month") == months.tolist() for table in tables)
    assert read(texts).schema.kinds["x"] == "number"


@pytest.mark.parametrize(
    "cells",
    [[2001.1, 2001.2, 2002.1], [2001.0, 2001.083, 2001.25], [1.2, 3.2, 5.2], [2001.1, 2002.1]],
)
def test_other_fractions_are_no_months(cells):
    assert read(cells * 10, "period").schema.kinds["period"] == "number"


@pytest.mark.parametrize("period", ["Q", "M", "W", "D", "h"])
def test_periods(period):
    assert local_times(read(MOMENTS.to_period(period)).X) == starts(period)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_first_of_each_month_settles_the_order_in_its_second_year(spelling):
    months = pd.date_range("2001-01-01", periods=14, freq="MS")
    assert local_times(read(months.strftime(spelling)).X) == months.tolist()
    with pytest.raises(TableError, match="date_order"):
        read(months[:12].strftime(spelling))


def test_a_day_without_a_year_among_full_dates_is_no_month():
    table = read([*MOMENTS.strftime("%d %b %Y"), "15 Jan"])
    assert np.isnan(table.X["x (days)"].iloc[-1])
    assert any("'15 Jan'" in note for note in table.notes)


def test_the_calendar_is_local_and_the_order_is_that_of_the_instants(tmp_path):
    stamps = pd.Series(pd.date_range("2024-10-26 20:00", periods=12, freq="h", tz="Europe/Berlin"))
    table = read(stamps)
    assert local_times(table.X) == stamps.dt.tz_localize(None).tolist()
    np.testing.assert_allclose(np.diff(table.X["x (days)"]), 1 / 24)
    frame = pd.DataFrame({"x": stamps, "other": table.X.other})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (tmp_path / "t.csv", pl.from_pandas(frame), frame.astype({"x": object})):
        assert_frame_equal(read_table(source).X, table.X)
    in_utc = stamps.dt.tz_convert("UTC")
    for later in (in_utc, in_utc.dt.strftime("%Y-%m-%dT%H:%MZ")):
        assert_frame_equal(table.schema.transform(frame.assign(x=later)), table.X)


def test_a_schema_of_the_last_release_reads_as_it_did():
    columns = """[{"name": "at", "kind": "date", "parts": ["day", "hour"]},
        {"name": "size", "kind": "number", "unit": "K"}]"""
    schema = Schema.from_json(f'{{"version": 1, "columns": {columns}}}')
    rows = pd.DataFrame({"at": ["2024-01-31T01:00+02:00"] * 2, "size": ["5K", "2M"]})
    for frame in (rows, rows.assign(at=pd.to_datetime(rows["at"]))):
        np.testing.assert_array_equal(schema.transform(frame), [[30, 23, 5], [30, 23, np.nan]])


@pytest.mark.parametrize(
    ("spell", "factor"),
    [
        (lambda k: f"{k}K" if k < 90 else f"{k / 1000}M", 1000),
        (lambda k: f"{k / 100}k" if k > 40 else f"{k}0", 10),
        (lambda k: f"${k}0M" if k < 100 else f"${k / 100}B", 1e7),
        (lambda k: f"{k}0 Tsd. €" if k < 100 else f"1,{k - 100:02} Mio. €", 1e4),
        (lambda k: f"{k},000+", 1000),
        (lambda k: f"{k}.000+", 1000),
        (lambda k: f"{k} kg" if k > 40 else f"< {k} kg", 1),
        (lambda k: f"{k // 60}h {k % 60}m", 60),
        (lambda k: f"{k} mins" if k < 60 else f"{k // 60} hr {k % 60} min", 60),
        (lambda k: f"PT{k // 60}H{k % 60}M", 60),
        (lambda k: str(pd.Timedelta(hours=k)), 3600),
    ],
)
def test_quantities(spell, factor):
    table = read([spell(k) for k in SIZES])
    np.testing.assert_allclose(table.X.x, np.array(SIZES) * factor)
    assert any("'x' is read as numbers" in note for note in table.notes)


@pytest.mark.parametrize("odd", ["12B", "12m", "3D"])
def test_a_stray_letter_changes_nothing(odd):
    assert read([*map(str, SIZES), odd]).X.x.max() == max(SIZES)


@pytest.mark.parametrize(
    ("spell", "is_noted"),
    [
        (lambda k: f"{k} kg" if k < 90 else f"{k} g", True),
        (lambda k: f"${k}K-${k + 9}K", True),
        (lambda k: f"{k // 12}'{k % 12}\"", True),
        (lambda k: f"{k} Main Street", False),
        (lambda k: f"4.{k % 9}.{k}", False),
        (lambda k: f"{k}{'ACD'[k % 3]}", False),
    ],
)
def test_quantities_that_are_not_read_are_named(spell, is_noted):
    table = read([spell(k) for k in SIZES] * 3)
    assert table.schema.kinds["x"] == "category"
    assert any("'x' seems to hold quantities" in note for note in table.notes) == is_noted


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("x", ["5-9", "10-14", "15-19", "65+"]),
        ("x", ["<65", "65+"]),
        ("x", ["<=50K", ">50K"]),
        ("x", ["2XL", "3XL", "5XL"]),
        ("x", ["2D", "3D"]),
        ("x", ["1M", "3M", "1Y", "5Y"]),
        ("x", ["Q1", "Q2", "Q3", "Q4"]),
        ("x", ["Jan", "Feb", "Mar"]),
        ("x", ["Jan-03", "Feb-14", "Mar-30"]),
        ("x", ["SET-01", "SET-02", "SET-11"]),
        ("x", ["GEN-1001", "GEN-2040", "GEN-3100"]),
        ("x", ["Q1-01", "Q1-02", "Q2-01"]),
        ("x", ["2001-02", "2002-03", "2003-04"]),
        ("x", ["08:00-12:00", "12:00-16:00"]),
        ("app version", ["10.11.12", "10.12.10"]),
        ("version", ["1.1", "1.10", "1.2"]),
    ],
)
def test_labels_stay_categories(name, labels):
    assert read(labels * 10, name).X[name].tolist() == labels * 10


def test_a_long_column_is_judged_by_rows_from_all_over():
    stamps = pd.date_range("2024-01-01", periods=6000, freq="197s")
    cells = [*stamps.strftime("%m/%d/%Y %I:%M:%S %p"), "soon"]
    assert local_times(read(cells).X[:-1]) == stamps.tolist()
