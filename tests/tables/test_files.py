"""The same table, however it is saved, and files that must be refused."""

import datetime
import gzip
import subprocess
import sys
import time
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hpo.tables import TableError, read_table

HEADER = "city,size m²,rooms,price\n"
BODY = "Zürich,1.5,2,10.5\nSão Paulo,2.25,3,20\nZürich,-3,1,30\nNone,4,2,45\n"
TEXT = HEADER + BODY
LINES = TEXT.splitlines(keepends=True)


def assert_read_right(table):
    assert table.X.to_dict("list") == {
        "city": ["Zürich", "São Paulo", "Zürich", "None"],
        "size m²": [1.5, 2.25, -3, 4],
        "rooms": [2, 3, 1, 2],
    }


SPELLINGS = {
    "plain": TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "no final newline": TEXT.rstrip(),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "".join(
        ",".join(f'"{cell}"' for cell in line.strip().split(",")).replace(".", ",") + "\n"
        for line in LINES
    ),
    "separator line": "sep=;\n" + TEXT.replace(",", ";"),
    "padded": TEXT.replace(",", " , "),
    "split accents": TEXT.replace("ü", "u\u0308"),
    "title": "Prices of flats\n\n" + TEXT,
    "title that is the target": "Price,,,\n" + TEXT,
    "export details": "Exported,2024-01-31\nRows,4\n\n" + TEXT,
    "group names": "place,flat,,sale\n" + TEXT,
    "units": HEADER + ",(m2),(n),(EUR)\n" + BODY,
    "rule under the header": HEADER + "---,---,---,---\n" + BODY,
    "empty rows": "".join([*LINES[:2], "\n,,,\n   \n", *LINES[2:], ",,,\n"]),
    "second block": "".join([*LINES[:3], "South,,,\n", HEADER, *LINES[3:]]),
    "totals": TEXT + "Total,4.75,8,105.5\n",
    "footnote": TEXT + "Source: the land registry\n",
    "code fence": f"```csv\n{TEXT}```\n",
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "trailing separators in the rows only": HEADER + BODY.replace("\n", ",\n"),
    "saved twice": TEXT.replace(",", ";").replace("\n", ";;,,,\n"),
    "leading empty column": "".join("," + line for line in LINES),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_ordinary_ways_of_saving_give_the_same_table(save, spelling):
    path = save(SPELLINGS[spelling])
    table = read_table(path, "price")
    assert_read_right(table)
    assert table.y.tolist() == [10.5, 20, 30, 45]
    assert_read_right(read_table(save(TEXT), "price").schema.read(path))
    assert list(read_table(path).X) == ["city", "size m²", "rooms", "price"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_gzip(save, encoding, pack):
    assert_read_right(read_table(save(pack(TEXT.encode(encoding)), "table.dat"), "price"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("level", ["€", "°C", "é", "µg/m³", "§±¿¡«»"])
def test_a_single_row_is_decoded_like_the_whole(save, encoding, level):
    schema = read_table(save(f"a\tb\n{level}\t1\nx\t2\n")).schema
    assert schema.transform(save(f"a\tb\n{level}\t1\n", encoding=encoding)).a[0] == level


def test_another_encoding_can_be_named(save):
    path = save("a,b\nŁódź,1\nKraków,2\n", encoding="cp1250")
    assert read_table(path, encoding="cp1250").X.a.tolist() == ["Łódź", "Kraków"]
    path = save(TEXT, encoding="utf-16-le")
    assert_read_right(read_table(path, "price", encoding="utf-16-le"))
    with pytest.raises(TableError, match="`encoding`"):
        read_table(path, "price")


@pytest.mark.parametrize(
    "encoding",
    ["utf-8-sig", "UTF8", "latin-1", "mac_roman", "cp850", "utf-32", "utf-16-be", "gb18030"],
)
def test_any_encoding_that_python_knows_can_be_named(save, encoding):
    path = save("Größe,b\nZürich,1\nSão,2\n", encoding=encoding)
    assert read_table(path, encoding=encoding).X["Größe"].tolist() == ["Zürich", "São"]


@pytest.mark.parametrize(
    ("encoding", "message"), [("nope", "unknown"), ("base64", "unknown"), ("ascii", "can't decode")]
)
def test_a_wrong_encoding_is_refused(save, encoding, message):
    with pytest.raises(TableError, match=message):
        read_table(save(TEXT), encoding=encoding)


FAR_DAYS = ["9999-12-31", "1500-06-01", "2020-01-05", "2262-04-12"]


@pytest.mark.parametrize(
    "source", ["int96", "parquet", "dates", "frame", "arrow", "polars", "xlsx", "iso", "dmy"]
)
def test_dates_beyond_the_range_of_nanoseconds(tmp_path, source):
    texts = FAR_DAYS[::2] if source == "xlsx" else FAR_DAYS  # Excel has no year 1500.
    stamps = np.array(texts, "datetime64[us]")
    rows = pa.table({"until": stamps.astype("datetime64[D]") if source == "dates" else stamps})
    path = tmp_path / "table"
    if source in ("int96", "parquet", "dates"):
        pq.write_table(rows, path, use_deprecated_int96_timestamps=source == "int96")
    elif source == "xlsx":
        book = openpyxl.Workbook()
        for value in ["until", *stamps.tolist()]:
            book.active.append([value])
        book.save(path)
    elif source == "iso":
        # Nine decimals make pandas count the whole column in nanoseconds.
        path.write_text("until\n" + "".join(f"{day} 00:00:00.000000000\n" for day in texts))
    else:
        path.write_text("until\n" + "".join(f"{day:%d/%m/%Y}\n" for day in stamps.tolist()))
    frames = {
        "frame": rows.to_pandas(),
        "arrow": rows.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_arrow(rows),
    }
    X = read_table(frames.get(source, path)).X
    assert X["until (year)"].tolist() == [int(day[:4]) for day in texts]
    assert X["until (days)"].tolist() == [day.toordinal() - 719163 for day in stamps.tolist()]


@pytest.mark.parametrize("types", [None, pd.ArrowDtype])
def test_typed_dates_with_a_zone_and_missing_values(types):
    day, zone = datetime.date(1970, 1, 3), pa.timestamp("ms", "Asia/Tokyo")
    rows = pa.table({"at": pa.array([0, None, 43_200_000], zone), "on": [day, day.max, None]})
    X = read_table(rows.to_pandas(types_mapper=types)).X
    np.testing.assert_array_equal(X["at (days)"], [0, np.nan, 0.5])
    np.testing.assert_array_equal(X["on (year)"], [1970, 9999, np.nan])


def test_columns_aligned_with_spaces(save):
    table = read_table(save("a    b   y\n1.5  10  p\n2.5  7   q\n"), "y")
    assert table.X.to_dict("list") == {"a": [1.5, 2.5], "b": [10, 7]}


def test_row_names_written_by_r(save):
    table = read_table(save('"a","y"\n"1",5,"p"\n"2",7,"q"\n"3",6,"p"\n'), "y")
    assert table.X.to_dict("list") == {"a": [5, 7, 6]}


def test_repeated_names_are_told_apart_as_pandas_does(save):
    path = save("a,a,y\n1,5,p\n2,7,q\n")
    table = read_table(path, "y")
    assert table.X.to_dict("list") == {"a": [1, 2], "a.1": [5, 7]}
    assert table.schema.transform(pd.read_csv(path)).equals(table.X)


def test_lines_count_titles_blanks_and_cells_that_span_lines(save):
    text = 'Title\n\nnote,x,y\n"a\nb",1,p\n\nc,2,q\nc,oops,p\nd,4,q\nd,5,\n'
    table = read_table(save(text), "y")
    assert table.lines.tolist() == [4, 7, 8, 9]
    notes = "\n".join(table.notes)
    assert "line 8: 'oops'" in notes
    assert "Left out 1 row without a value for 'y' (line 10)" in notes


def test_a_repeated_header_is_noted(save):
    notes = read_table(save(SPELLINGS["second block"]), "price").notes
    assert "Skipped a repeated header on line 5." in notes


def test_cells_far_below_the_first_lines_count(save):
    rows = [f"{i % 7},{i % 5},{i % 11},{'pq'[i % 2]}\n" for i in range(3000)]
    rows[2500] = " ,n.a.,12 apples,p\n"
    table = read_table(save("a,b,c,y\n" + "".join(rows)), "y")
    assert table.X.isna().sum().tolist() == [1, 1, 1]
    assert table.X.c[2501] == 2501 % 11
    assert [note for note in table.notes if "line 2502: '12 apples'" in note]


@pytest.mark.parametrize("text", [BODY, "red,big\nblue,big\nred,small\n"])
def test_a_missing_header_is_not_guessed(save, text):
    with pytest.raises(TableError, match=r"Line 1 .*header=False.*header=True"):
        read_table(save(text), "column_2")


def test_a_table_without_a_header_is_known_by_position(save):
    table = read_table(save(BODY), "column_4", header=False)
    assert table.X.column_2.tolist() == [1.5, 2.25, -3, 4]
    assert table.schema.transform(save("None,4,2\n")).iloc[0].tolist() == ["None", 4, 2]
    assert table.schema.transform(save("None,4,,\n")).column_2[0] == 4
    with pytest.raises(TableError, match="same order"):
        table.schema.read(save("None,4\n"))


def test_years_as_names_need_the_header_option_or_a_known_name(save):
    path = save("land,2019,2020\nx,1,2\nz,3,5\n")
    with pytest.raises(TableError, match="header=True"):
        read_table(path)
    assert list(read_table(path, header=True).X) == ["land", "2019", "2020"]
    assert list(read_table(path, "land").X) == ["2019", "2020"]


def test_parquet_keeps_a_named_index(save, tmp_path):
    frame = pd.read_csv(save(TEXT), keep_default_na=False)
    frame.set_index("city").to_parquet(tmp_path / "t.parquet")
    assert_read_right(read_table(tmp_path / "t.parquet", "price"))


def test_workbook_with_a_cover_sheet_a_title_and_typed_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    day = datetime.datetime(1970, 1, 11)
    rows = [["Flats"], [], ["sold", "size", "y"], [day, 1.234, 0], [day.replace(day=3), "2,5", 1]]
    for row in [*rows, [None, "?", 1]]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", "y")
    assert table.X["size"].fillna(0).tolist() == [1.234, 2.5, 0]
    assert table.X["sold (days)"].fillna(0).tolist() == [10, 2, 0]
    assert table.lines.tolist() == [4, 5, 6]
    with pytest.raises(TableError, match="`sheet` takes 'Sheet', 'data'"):
        read_table(tmp_path / "t.xlsx", "y", sheet="Data 2")


def test_a_missing_library_is_named(save):
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from hpo.tables import read_table\n"
        "print(read_table(sys.argv[1], 'price').X.shape); read_table(sys.argv[2])"
    )
    command = [sys.executable, "-c", script, save(TEXT), save(b"PAR1")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.strip() == "(4, 3)"
    assert result.stderr.strip().endswith("pip install pyarrow")


REFUSED = {
    "is empty": b"",
    "no rows": HEADER,
    "line 3: '9'.*`separator`": "a,price\n1,2\n3,4,9\n5,6\n",
    "Line 1002 has 5 cells": "a,price\n" + "1,2\n" * 1000 + "1,2,3,4,5\n",
    "quote opens on line 3": 'a,price\n1,2\n"3,4\n5,6\n',
    "cut short": gzip.compress(TEXT.encode())[:-12],
    "old Excel": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504),
    "not a readable Parquet": b"PAR1 and no more",
    "`encoding`": bytes(range(256)),
    "Did you mean 'prices'": TEXT.replace("price", "prices"),
    "20,000 columns": "price" + ",a" * 20_001 + "\n",
    "20,000,000 rows": gzip.compress(b"\n" * 2**20) * 100,
    "Line 1 is longer": b"a" * 9 * 2**20,
}


@pytest.mark.parametrize("message", REFUSED)
def test_unreadable_files_get_one_clear_line(save, message):
    with pytest.raises(TableError, match=message) as error:
        read_table(save(REFUSED[message]), "price")
    assert "\n" not in str(error.value)


def test_paths_that_are_no_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", TEXT)
    for name, message in {"absent.csv": "Cannot read", ".": "folder", "t.zip": "zip"}.items():
        with pytest.raises(TableError, match=message):
            read_table(tmp_path / name)


def test_a_gzip_that_inflates_without_end_is_refused_quickly(save):
    path = save(gzip.compress(b"0" * 2**20) * 500)
    start = time.process_time()
    with pytest.raises(TableError, match="inflates"):
        read_table(path)
    assert time.process_time() - start < 10


@pytest.mark.parametrize("late", ["007", "1.50", "True", "nan", "inf", ""])
def test_text_stays_as_it_is_spelt_where_a_long_stretch_looks_typed(tmp_path, late):
    """pandas picks a type for each stretch of rows, and the stretches of a wide file are short."""
    names, zeros = ",".join(f"n{i}" for i in range(500)), ",0" * 500
    cells = ["word", "other", *[late] * 4500]
    (path := tmp_path / "t.csv").write_text(
        f"x,{names}\n" + "".join(f"{c}{zeros}\n" for c in cells)
    )
    read = read_table(path, types={"x": "category"}).X.x
    assert read.astype(object).fillna("").tolist() == cells


def test_codes_keep_their_spelling_far_below_the_only_text(save):
    # pandas infers types block by block, and a wide table's blocks have few rows.
    codes, rest = ["none", *["007", "010"] * 5000], ",1" * 130
    header = ",".join(["code", *(f"x{i}" for i in range(130))])
    path = save("\n".join([header, *(code + rest for code in codes)]))
    assert read_table(path, types={"code": "category"}).X["code"].tolist() == codes


@pytest.mark.parametrize("odd", ["b ", " b", "b\u00a0", "b\u200b", "\tb"])
def test_one_untidy_cell_among_tidy_ones(odd):
    frame = pd.DataFrame({"x": ["é", odd, "a", "b", "", "a"]})
    table = read_table(frame[frame["x"] != ""])
    assert table.X["x"].tolist() == ["é", "b", "a", "b", "a"]
    assert not table.notes
    assert read_table(frame.replace(odd, "b")).X["x"].isna().sum() == 1
