import pytest

import hpo


@pytest.mark.parametrize("failure", ["#DIV/0!", "#VALUE!", "-Inf"])
def test_a_spreadsheets_errors_leave_a_column_of_numbers_and_are_named(failure, tmp_path):
    cells = [failure, 1.5, 2.5, 4] * 10
    rows = "".join(f"{cell},{'abc'[row % 3]}\n" for row, cell in enumerate(cells))
    (path := tmp_path / "rows.csv").write_text(f"ratio,y\n{rows}")
    table = hpo.read_table(path, "y")
    assert (table.X["ratio"].sum(), table.X["ratio"].isna().sum()) == (80, 10)
    assert any("'ratio'" in note for note in table.notes)
