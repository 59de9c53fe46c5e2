"""Awkward names stay text, and awkward tables and folders get a clear message."""

import csv
import shutil
from xml.etree import ElementTree

import pytest

from layermark.analysis.folder import Results
from layermark.analysis.labels import short_name
from layermark.analysis.result_set import ResultSet
from layermark.analysis.table import from_csv, joined, to_csv
from layermark.core.errors import BadInput
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.item import FigureOptions
from layermark.workloads.sources import read_source
from tests.analysis.made_up import row
from tests.analysis.test_stored import FORMAT_1


def test_a_name_with_a_semicolon_stays_one_layer():
    assert short_name(joined(["a;b"])) == "a,b"


@pytest.mark.parametrize("name", ["x;=1+1", "x;'=1", "=a;-b;@c", "it's;'plain"])
def test_no_cell_is_a_formula_where_a_spreadsheet_splits_at_semicolons(name):
    text = to_csv([row(1.0) | {"name": name}])
    cells = [cell for line in csv.reader(text.splitlines(), delimiter=";") for cell in line]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert from_csv(text, "")[0]["name"] == name


def test_a_control_character_is_spelled_out_so_that_an_svg_is_well_formed(tmp_path):
    (path := tmp_path / "old.csv").write_text(to_csv([row(1.0) | {"name": "a\x1b[31m"}]))
    result_set = ResultSet.read([path])
    assert result_set.rows[0]["name"] == joined(["a\x1b[31m"]) == r"a\x1b[31m"
    REPORT_ITEMS["time_by_layer"](result_set, FigureOptions()).figure.savefig(tmp_path / "f.svg")
    assert ElementTree.parse(tmp_path / "f.svg").getroot().tag.endswith("svg")


def test_csv_is_utf8_in_an_ascii_locale(study):
    (study.folder / "a.csv").write_text(to_csv([row(1.0) | {"name": "café"}]), encoding="utf-8")
    study.add_variables(PYTHONIOENCODING="ascii")
    assert "café" in study.layermark("compare", "a.csv", "a.csv", "--csv")[0]


def test_a_folder_without_its_machine_says_how_to_read_its_table(tmp_path):
    shutil.copy(FORMAT_1 / "results.csv", tmp_path)
    with pytest.raises(BadInput, match=r"has no machine\.json; to read its table alone"):
        Results.read(tmp_path)


def test_nan_is_an_empty_cell_only_where_the_layer_has_no_such_number(tmp_path):
    (path := tmp_path / "net.csv").write_text("type,c,epsilon\nsoftmax,8,NaN\nlayernorm,8,NaN\n")
    with pytest.raises(BadInput, match="line 3: epsilon is NaN"):
        read_source(str(path))
