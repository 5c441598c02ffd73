"""Text in a predictions file stays text, and numbers stay numbers."""

import openpyxl
import pandas as pd
import pytest

from hpo.tables import TableError, write_predictions

LABELS = ["=1+1", "@SUM(A1)", "-2+3", " =1", "-1", "<script>", "Köln"]
FRAME = pd.DataFrame({"=label": pd.Categorical(LABELS), "value": [-1.5] * 7}, index=[3] * 7)


@pytest.mark.parametrize(("name", "separator"), [("p.csv", ","), ("p.TSV.gz", "\t")])
def test_delimited(tmp_path, name, separator):
    write_predictions(FRAME, tmp_path / name)
    assert pd.read_csv(tmp_path / name, sep=separator).to_dict("list") == {
        "'=label": ["'=1+1", "'@SUM(A1)", "'-2+3", "' =1", "-1", "<script>", "Köln"],
        "value": [-1.5] * 7,
    }
    assert FRAME["=label"].tolist() == LABELS


def test_typed_formats_keep_the_text_as_it_is(tmp_path):
    write_predictions(FRAME, tmp_path / "p.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "p.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert [sheet[cell].value for cell in ("A1", "A2", "B2")] == ["=label", "=1+1", -1.5]
    write_predictions(FRAME, tmp_path / "p.parquet")
    assert pd.read_parquet(tmp_path / "p.parquet")["=label"].tolist() == LABELS


def test_an_unwritable_path_is_one_line(tmp_path):
    with pytest.raises(TableError, match="Cannot write"):
        write_predictions(FRAME, tmp_path / "absent" / "p.csv")
