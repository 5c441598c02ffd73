"""Text in a predictions file stays text, and numbers stay numbers."""

import os
import subprocess
import sys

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


FILL_THE_DISK = """
import resource, signal, sys, numpy, pandas, hpo
from hpo.tables import write_predictions
study = hpo.minimize(lambda p: p["x"], {"x": [1, 2]}, strategy="grid", verbose=0)
hpo.write_report(study, "first.html")
frame = pandas.DataFrame({"prediction": numpy.random.default_rng(0).random(2000)})
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for name in sys.argv[1:]:
    try:
        hpo.write_report(study, name) if name.endswith("html") else write_predictions(frame, name)
    except (OSError, ValueError) as error:
        print(error)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX files.")


@posix_only
def test_a_failed_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    names = ["p.csv", "p.tsv.gz", "p.parquet", "p.xlsx", "report.html"]
    for name in names:
        (tmp_path / name).write_text("earlier")
    command = [sys.executable, "-c", FILL_THE_DISK, *names]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    for name, error in zip(names, errors.splitlines(), strict=True):
        assert name in error
        assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {*names, "first.html"}


@posix_only
def test_a_link_and_the_permissions_behind_it_are_kept(tmp_path):
    (real := tmp_path / "real").write_text("earlier")
    real.chmod(0o640)
    (link := tmp_path / "latest.tsv").symlink_to("real")
    write_predictions(FRAME, link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert pd.read_csv(real, sep="\t").shape == FRAME.shape
    (plain := tmp_path / "plain").touch()
    write_predictions(FRAME, tmp_path / "new.csv")
    assert (tmp_path / "new.csv").stat().st_mode == plain.stat().st_mode


@posix_only
def test_pipes_and_descriptors_are_written_to_and_not_replaced(tmp_path):
    frame = pd.DataFrame({"a": [1]})
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_predictions(frame, pipe)
        assert reader.read() == "a\n1\n"
    with (tmp_path / "log").open("a", buffering=1) as log:
        (link := tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        print("before", file=log)
        write_predictions(frame, link)
        print("after", file=log)
    assert (tmp_path / "log").read_text() == "before\na\n1\nafter\n"
